import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo import Captioner
from captionzoo.inference.search import in_chunks


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 200))
def test_chunks_hold_everything_in_order_and_none_is_short(count):
    chunks = list(in_chunks(range(count)))
    assert [item for chunk in chunks for item in chunk] == list(range(count))
    assert all(max(min(count, 32), 1) <= len(chunk) < 64 for chunk in chunks)


def test_a_long_list_is_captioned_by_a_program_of_one_size(scenes_run):
    captioner, sizes = Captioner.load(scenes_run), set()
    program = captioner.compiled.program(captioner.search_options())
    captioner.compiled.program = lambda options: lambda inputs, seeds: sizes.add(len(seeds)) or program(inputs, seeds)
    for count in (65, 70):
        assert len(captioner.captions(np.zeros((count, 48, 48, 3), "uint8"))) == count
    assert len(sizes) == 1
