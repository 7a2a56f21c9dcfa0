import numpy as np
import pytest
from keras import ops

from captionzoo.inference.by_length import ByLength
from captionzoo.runtime.programs import Network
from captionzoo.zoo.classifier import real_tokens


@pytest.mark.parametrize(("use_xla", "most_programs"), [(False, 2), (True, 8)])
def test_a_stream_of_mixed_sizes_keeps_its_order_and_needs_few_programs(use_xla, most_programs):
    traced, rng = set(), np.random.default_rng(0)

    def total(batch):
        traced.add(tuple(batch["tokens"].shape))
        return {"outputs": ops.sum(ops.where(real_tokens(batch), 2 * batch["tokens"], 0), axis=1)}

    by_length = ByLength("total", None, lambda: Network(total), max_tokens=40)
    by_length.program.uses_xla = use_xla
    for count in [1] * 30 + rng.integers(2, 600, 10).tolist():
        rows = [rng.integers(1, 99, length).tolist() for length in rng.integers(1, 41, count)]
        assert by_length(rows).tolist() == [2 * sum(row) for row in rows]
    assert len(traced) <= most_programs
