"""Multilayer perceptrons in compiled code, on the very tensors of torch's modules and optimizers.

Each layer and optimizer is a named tuple of arrays with compiled methods, and a pass is a table of
calls to those, so nothing is compiled for an architecture. It knows nothing of any agent.

Values are float32 arrays of (units, samples). A *delta* is the loss's derivative by a value.
"""
