"""What fine-tuning adds to a pretrained projection, which itself stays as it is.

With a `rank`, a change is the product of two thin matrices (LoRA; Hu et al., 2021), which spares a CPU the kernels'
gradients and keeps a run to a few megabytes.
"""

from keras import ops

from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.layers import Composite, Linear, project

LOW_RANK_GAIN = 32  # divided by the rank, so that one learning rate suits every rank


class KernelChange(Composite):
    """Starts at zero, so that training starts from the pretrained model."""

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.narrow = Linear(rank) if rank else None
        self.kernel = self.add_weight((rank or inputs, outputs), "zeros", name="kernel")

    def call(self, inputs: Tensor) -> Tensor:
        if self.narrow is not None:
            inputs = self.narrow(inputs) * (LOW_RANK_GAIN / self.narrow.width)
        return project(inputs, self.kernel)


def whole_change(kernel: Tensor, narrow: Tensor | None = None) -> Tensor:
    """A KernelChange's saved weights as one float32 matrix [inputs, outputs]."""
    kernel = ops.cast(kernel, "float32")
    if narrow is None:
        return kernel
    return ops.matmul(ops.cast(narrow, "float32"), kernel) * (LOW_RANK_GAIN / kernel.shape[0])
