"""Muon (Jordan et al., 2024) for a whole network. torch's takes matrices only: no kernels and no biases."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from sceneforge.nets.devices import bf16_is_faster

_MOMENTUM, _SQUARE_DECAY = 0.95, 0.99
_VECTOR_RATE = 0.25
_WEIGHT_DECAY = 0.04
_QUINTIC = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """Kernels and matrices step along their orthogonalised momentum; vectors as in Adam."""

    def __init__(self, parameters: Iterable[Tensor], rate: float) -> None:
        super().__init__(parameters, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            if (gradient := parameter.grad) is None:
                continue
            if not (state := self.state[parameter]):
                state["momentum"] = torch.zeros_like(parameter)
            momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
            if parameter.ndim > 1:
                direction = gradient.lerp(momentum, _MOMENTUM).movedim(1, -1).flatten(1)
                by_shape[direction.shape].append((parameter, direction))
            else:
                square = state.setdefault("square", gradient.square()).lerp_(gradient.square(), 1 - _SQUARE_DECAY)
                parameter.addcdiv_(momentum, square.sqrt() + 1e-10, value=-_VECTOR_RATE * group["lr"])
        for (rows, columns), members in by_shape.items():
            updates = orthogonalized(torch.stack([direction for _, direction in members]))
            for (parameter, _), update in zip(members, updates, strict=True):
                weights = parameter.mul_(1 - _WEIGHT_DECAY * group["lr"]).movedim(1, -1)
                weights.sub_(update.reshape(weights.shape), alpha=group["lr"] * max(1, rows / columns) ** 0.5)


def orthogonalized(matrices: Tensor) -> Tensor:
    """The (B, M, N) matrices with their singular values brought near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if bf16_is_faster(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_QUINTIC[1], alpha=_QUINTIC[2]), x, beta=_QUINTIC[0])
    return x.float()
