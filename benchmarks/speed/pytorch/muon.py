"""Our Muon in PyTorch, whose own takes no convolutions. Like ours, it iterates on kernels of one shape together."""

from collections import defaultdict

import torch
from torch import Tensor

MOMENTUM = 0.95
QUINTICS = [(3.4445, -4.775, 2.0315)] * 5  # as in trainers/muon.py, which would import TensorFlow


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: list[Tensor], learning_rate: float, weight_decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for kernel in kernels:
            by_shape[kernel.shape].append(kernel)
        super().__init__([{"params": group} for group in by_shape.values()], {})
        self.momenta = [torch.zeros_like(torch.stack(group).flatten(2)) for group in by_shape.values()]
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:
        for group, momentum in zip(self.param_groups, self.momenta, strict=True):
            kernels = group["params"]
            gradients = torch.stack([kernel.grad for kernel in kernels]).flatten(2)
            torch.add(gradients, momentum, alpha=MOMENTUM, out=momentum)
            updates = _orthogonalize(gradients.add_(momentum, alpha=MOMENTUM).to(self.dtype)).float()
            rate = self.learning_rate * 0.2 * max(updates.shape[1:]) ** 0.5
            torch._foreach_mul_(kernels, 1 - self.learning_rate * self.weight_decay)
            torch._foreach_sub_(kernels, updates.reshape(-1, *kernels[0].shape).unbind(), alpha=rate)


def _orthogonalize(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-10)
    for linear, cubic, quintic in QUINTICS:
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices
