import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from captionzoo.data_pipeline.features import BackboneSpec, FeatureStore
from captionzoo.errors import UserError

SPEC = BackboneSpec("owner/model", "abc", picture_size=32, width=256, grid=2)
DIGESTS, VIEWS = ["aa", "aa", "bb"], [0, 1, 0]
KEYS = list(zip(DIGESTS, VIEWS, strict=True))
FEATURES = np.random.default_rng(0).normal(size=(3, 5, 256)).astype("float16")


@pytest.fixture
def store():
    store = FeatureStore(SPEC)
    store.write(DIGESTS, VIEWS, FEATURES)
    return store


def test_rows_come_back_in_the_order_asked_for(store):
    found = pickle.loads(pickle.dumps(store)).read(["bb", "aa", "bb"], np.array([0, 1, 0]))
    np.testing.assert_array_equal(found, FEATURES[[2, 1, 2]], strict=True)


@pytest.mark.parametrize("change", [{"revision": "abd"}, {"grid": 3}, {"picture_size": 64}])
def test_another_spec_sees_none_of_the_rows(store, change):
    assert store.missing([*KEYS, ("bb", 1)]) == [("bb", 1)]
    assert FeatureStore(replace(SPEC, **change)).missing(KEYS) == KEYS


def test_threads_read_and_write_at_once(store):
    def write_then_read(view):
        store.write(["cc"], [view], FEATURES[:1] + view)
        return store.read(["cc"], [view])

    with ThreadPoolExecutor(4) as pool:
        for view, found in enumerate(pool.map(write_then_read, range(12))):
            np.testing.assert_array_equal(found, FEATURES[:1] + view)


def test_an_altered_row_is_named_and_only_it_is_missing(store):
    content = bytearray(store.path.read_bytes())
    content[content.index(FEATURES[2].tobytes()[:32])] ^= 1
    store.path.write_bytes(content)
    with pytest.raises(UserError, match=store.path.name):
        store.read(DIGESTS, VIEWS)
    assert store.missing(KEYS) == [("bb", 0)]


def test_damage_is_never_read_as_features_and_is_mended_by_writing_what_is_missing(store):
    intact, chance = store.path.read_bytes(), random.Random(0)
    for _ in range(60):
        start = chance.randrange(len(intact))
        overwritten = intact[:start] + chance.randbytes(500) + intact[start + 500 :]
        store.path.write_bytes(chance.choice([intact[:start], overwritten]))
        try:
            np.testing.assert_array_equal(store.read(DIGESTS, VIEWS), FEATURES)
        except UserError as error:
            assert "damaged" in str(error)
        for digest, view in store.missing(KEYS):
            store.write([digest], [view], FEATURES[[KEYS.index((digest, view))]])
        np.testing.assert_array_equal(store.read(DIGESTS, VIEWS), FEATURES)


def test_a_cache_that_cannot_be_opened_names_the_mend():
    store = FeatureStore(SPEC)
    store.path.mkdir(parents=True)
    with pytest.raises(UserError, match="CAPTIONZOO_CACHE"):
        store.missing(KEYS)
