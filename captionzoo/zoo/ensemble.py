"""Several generators of one vocabulary as one, which writes by the mean of their probabilities."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from captionzoo.zoo.contracts import Batch, Generator, Tensor


class Ensemble(Generator):
    """The first member's input `pictures` is called `0.pictures`, and so on."""

    def __init__(self, members: Sequence[Generator]) -> None:
        super().__init__(members[0].config, dtype="float32")
        self.members = list(members)
        self.built = True

    def encode(self, inputs: Batch) -> list[Any]:
        return [
            member.encode({name.removeprefix(f"{index}."): tensor for name, tensor in inputs.items()})
            for index, member in enumerate(self.members)
        ]

    def score(self, memory: list[Any], tokens: Tensor, positions: Tensor) -> Tensor:
        return _mean([member.score(own, tokens, positions) for member, own in zip(self.members, memory, strict=True)])

    def prefill(self, memory: list[Any], beams: int, length: int) -> tuple[Any, Any]:
        filled = [member.prefill(own, beams, length) for member, own in zip(self.members, memory, strict=True)]
        return [context for context, _ in filled], [cache for _, cache in filled]

    def step(self, context: Any, cache: Any, tokens: Tensor, position: Tensor) -> tuple[Tensor, Any]:
        members = zip(self.members, context, cache, strict=True)
        steps = [member.step(own_context, own_cache, tokens, position) for member, own_context, own_cache in members]
        return _mean([logits for logits, _ in steps]), [own for _, own in steps]


def _mean(logits: list[Tensor]) -> Tensor:
    probabilities = sum(ops.softmax(ops.cast(each, "float32")) for each in logits) / len(logits)
    return ops.log(probabilities + 1e-30)
