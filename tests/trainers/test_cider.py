import numpy as np
import pytest
from keras import ops
from pycocoevalcap.cider.cider import Cider

from captionzoo.trainers.cider import IdfTable, cider_d, idf_table


def random_texts(rng, shape, length, shortest):
    tokens = 4 + rng.zipf(1.6, (*shape, length)) % 40  # few words, so that n-grams repeat within and across texts
    return np.where(np.arange(length) < rng.integers(shortest, length + 1, (*shape, 1)), tokens, 0).astype("int32")


def spelled(text):
    return " ".join(map(str, text[text != 0]))


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_pycocoevalcap(seed):
    rng = np.random.default_rng(seed)
    references = random_texts(rng, (40, 4), 14, shortest=1)
    references[::3, 2:] = 0  # these pictures have only two
    captions = random_texts(rng, (40, 3), 16, shortest=0)
    captions[::2, 0, :14] = references[::2, 1]
    captions[::2, 0, 14:] = 0
    table = IdfTable(*map(ops.convert_to_tensor, idf_table(references)))

    scores = cider_d(ops.convert_to_tensor(captions), ops.convert_to_tensor(references), table)

    wanted = {picture: [spelled(text) for text in texts if text.any()] for picture, texts in enumerate(references)}
    for sample in range(3):
        written = {picture: [spelled(texts[sample])] for picture, texts in enumerate(captions)}
        expected = Cider().compute_score(wanted, written)[1]
        np.testing.assert_allclose(ops.convert_to_numpy(scores)[:, sample], expected, rtol=1e-4, atol=1e-5)
