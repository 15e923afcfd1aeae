"""The processes of one run, as `accelerate launch` or `torchrun` starts them."""

from collections.abc import Sequence
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast, reduce, send_to_device
from torch import Tensor, nn


class Processes:
    """Keeps replicas in step. Networks are not wrapped, so a task may call any of their methods, repeatedly."""

    def __init__(self, device: torch.device) -> None:
        self._state = PartialState(cpu=device.type == "cpu")
        self.count, self.rank = self._state.num_processes, self._state.process_index
        self.is_main = self.rank == 0
        self.device = self._state.device if self.count > 1 else device

    def to_device(self, batch: Any) -> Any:
        return send_to_device(batch, self.device, non_blocking=self.device.type == "cuda")

    def wait(self) -> None:
        self._state.wait_for_everyone()

    def share(self, network: nn.Module) -> None:
        """Give every process the first one's weights."""
        if self.count > 1:
            for tensor in network.state_dict().values():
                tensor.copy_(broadcast(tensor.contiguous()))

    def mean(self, tensor: Tensor) -> Tensor:
        return reduce(tensor, "sum") / self.count if self.count > 1 else tensor

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Replace each gradient by its mean over the processes, in one exchange."""
        if self.count == 1:
            return
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        means = self.mean(torch.cat([gradient.flatten() for gradient in gradients])).split(
            [p.numel() for p in parameters]
        )
        for parameter, gradient, mean in zip(parameters, gradients, means, strict=True):
            parameter.grad = gradient.copy_(mean.view(gradient.shape))
