import numpy as np
import pytest
from keras import ops

from captionzoo.inference.by_length import ByLength
from captionzoo.zoo.classifier import real_tokens


@pytest.mark.parametrize(("compile_after", "most_programs"), [(1000, 1), (0, 12)])
def test_a_stream_of_mixed_sizes_keeps_its_order_and_needs_few_programs(compile_after, most_programs):
    traced, rng = [], np.random.default_rng(0)

    def total(batch):
        traced.append(batch["tokens"].shape)
        return ops.sum(ops.where(real_tokens(batch), batch["tokens"] * batch["factor"], 0), axis=1)

    by_length = ByLength(total, {"factor": ops.convert_to_tensor(2)}, max_tokens=40)
    by_length.compile_after = compile_after
    for count in [1] * 30 + rng.integers(2, 300, 20).tolist():
        rows = [rng.integers(1, 99, length).tolist() for length in rng.integers(1, 41, count)]
        assert by_length(rows).tolist() == [2 * sum(row) for row in rows]
    assert len(traced) <= most_programs
