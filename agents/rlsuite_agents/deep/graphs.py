"""Run a torch function on NumPy arrays: directly on the CPU, and as a captured graph on CUDA."""

import threading
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch

_EAGER_CALLS = 2  # libraries pick kernels and make workspaces in the first calls
_CAPTURE_LOCK = threading.Lock()
_TRUSTED = ("torch.nn.", "stable_baselines3.", "rlsuite_agents.")


def is_safe_to_capture(network: torch.nn.Module) -> bool:
    """Whether it is made of library layers alone.

    A graph freezes whatever Python decided during its capture, and a capture that fails leaves
    torch's CUDA generator unusable. So a user's own layers are captured only on request.
    """
    return all(type(each).__module__.startswith(_TRUSTED) for each in network.modules())


class GraphedFunction:
    """Write into `inputs`, call, and read `output`. Nothing is allocated on the way.

    `function` takes the inputs as tensors on the device, and returns one tensor.
    """

    def __init__(
        self,
        function: Callable[..., torch.Tensor],
        inputs: Sequence[np.ndarray],
        output: np.ndarray,
        device: torch.device,
        captures: bool,
    ) -> None:
        self.function, self.device = function, device
        self.is_cuda = device.type == "cuda"
        hosted = [torch.from_numpy(array) for array in (*inputs, output)]
        *self._sources, self._result = [t.pin_memory() if self.is_cuda else t for t in hosted]
        self._tensors = [source.to(device) for source in self._sources]
        self.inputs, self.output = [each.numpy() for each in self._sources], self._result.numpy()
        self.graph: torch.cuda.CUDAGraph | None = None
        self._calls_until_capture = _EAGER_CALLS if captures and self.is_cuda else -1

    def __call__(self) -> None:
        if self._calls_until_capture == 0:
            self.graph = self._capture()
        self._calls_until_capture -= 1
        if self.graph is None:
            self._run()
        else:
            self.graph.replay()
        if self.is_cuda:
            torch.cuda.current_stream(self.device).synchronize()

    def _run(self) -> None:
        if self.device.type != "cpu":
            for source, tensor in zip(self._sources, self._tensors, strict=True):
                tensor.copy_(source, non_blocking=self.is_cuda)
        self._result.copy_(self.function(*self._tensors), non_blocking=self.is_cuda)

    def _capture(self) -> torch.cuda.CUDAGraph | None:
        """Capturing runs nothing, so the weights stay as they are, also if it fails."""
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(self.device)
        with _CAPTURE_LOCK, torch.cuda.device(self.device), torch.cuda.stream(stream):
            try:
                graph.capture_begin(capture_error_mode="thread_local")
                try:
                    self._run()
                finally:
                    graph.capture_end()
            except RuntimeError as error:
                reason = str(error.__context__ or error).splitlines()[0]
                message = f"This network runs eagerly, as CUDA cannot capture it: {reason}"
                warnings.warn(message, stacklevel=1)
                return None
        return graph
