"""LoRA (Hu et al., 2021): what fine-tuning adds to a pretrained projection, which itself stays as it is.

An adapter is the product of two thin matrices, which spares a CPU the kernels' gradients and keeps a run to a few
megabytes. Rank 0 makes it one whole matrix.
"""

import numpy as np

from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.layers import Composite, Linear, project

ALPHA = 32  # divided by the rank, so that one learning rate suits every rank


class LoRA(Composite):
    """Starts at zero, so that training starts from the pretrained model.

    A model keeps its adapters in a list called `changes`, since that is their name in stored weights.
    """

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.narrow = Linear(rank) if rank else None
        self.kernel = self.add_weight((rank or inputs, outputs), "zeros", name="kernel")

    def call(self, inputs: Tensor) -> Tensor:
        if self.narrow is not None:
            inputs = self.narrow(inputs) * (ALPHA / self.narrow.width)
        return project(inputs, self.kernel)

    def matrix(self) -> np.ndarray:
        """What it adds to a kernel [inputs, outputs]."""
        return adapter_matrix(self.kernel.numpy(), self.narrow and self.narrow.kernel.numpy())


def adapter_matrix(kernel: np.ndarray, narrow: np.ndarray | None) -> np.ndarray:
    """A LoRA's stored weights as one float32 matrix [inputs, outputs]."""
    kernel = kernel.astype("float32")
    return kernel if narrow is None else narrow.astype("float32") @ kernel * (ALPHA / len(kernel))
