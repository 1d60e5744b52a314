"""The dense back end: multilayer perceptrons trained by compiled code, in the policy's tensors."""
