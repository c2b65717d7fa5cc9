"""Brings a batch's features from the GPU to main memory, while the next batch is computed."""

from collections.abc import Mapping

import numpy as np
import torch

from orientprobe.core.errors import StudyError


class Outgoing:
    """Made by the thread that computes, which it never holds up. `arrays` is for another thread."""

    def __init__(self, features: Mapping[str, torch.Tensor]) -> None:
        self.features = features
        self.bounds = {name: torch.stack(tensor.aminmax()) for name, tensor in features.items()}
        devices = {tensor.device for tensor in features.values() if tensor.is_cuda}
        self.computed = {device: torch.cuda.current_stream(device).record_event() for device in devices}

    def arrays(self) -> dict[str, np.ndarray]:
        """bfloat16 comes as its bits, in uint16."""
        arrays = {}
        for name, tensor in self.features.items():
            if not self._on_host(self.bounds[name]).isfinite().all():
                raise StudyError(
                    f"The features at '{name}' hold NaN or infinity. Set 'dtype: float32', or check the weights."
                )
            host = self._on_host(tensor)
            arrays[name] = (host.view(torch.uint16) if host.dtype == torch.bfloat16 else host).numpy()
        return arrays

    def _on_host(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_cuda:
            return tensor
        stream = torch.cuda.Stream(tensor.device)  # its own, so as not to queue behind the next batch
        stream.wait_event(self.computed[tensor.device])
        with torch.cuda.stream(stream):
            pinned = tensor.to("cpu", non_blocking=True)
        stream.synchronize()
        return pinned
