import io
import zipfile

from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo.data_pipeline.readers.sidecars import pair_texts
from captionzoo.web.sidecar_zip import sidecar_zip

PARTS = (["", "a/", "a.b/"], ["cat", "Cat", "cat.jpg", "=1", "猫 (2)"], [".jpg", ".PNG"])
NAMES = st.tuples(*map(st.sampled_from, PARTS)).map("".join)


@settings(derandomize=True, database=None)
@given(st.lists(NAMES, max_size=12, unique_by=str.lower))
def test_training_pairs_each_picture_with_its_own_caption(names):
    with zipfile.ZipFile(io.BytesIO(sidecar_zip([(name, f"Of {name}") for name in names]))) as archive:
        pairs = pair_texts([*names, *archive.namelist()])
        assert [archive.read(pairs[name]).decode() for name in names] == [f"Of {name}\n" for name in names]
