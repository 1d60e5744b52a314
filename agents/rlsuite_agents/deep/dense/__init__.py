"""The dense back end: small ReLU networks trained by compiled code, in the policy's tensors."""
