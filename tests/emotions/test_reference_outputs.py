"""The expected vectors are those of transformers 5.27.1 in float32, on these same checkpoints and tokens."""

import numpy as np
import pytest

from captionzoo.inference.by_length import sentence_vectors
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.text_encoders import TextEncoder

TOKENS = [2, 20, 21, 9, 33, 3]
EXPECTED = {"bert": [0.4379, 0.4516, -0.3999, -0.2693], "roberta": [0.4045, 0.5021, -0.4508, -0.2261]}


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_the_mean_vector_is_that_of_transformers(encoders, family):
    embed = sentence_vectors(TextEncoder(find_model(str(encoders[family])), 32), "mean")
    np.testing.assert_allclose(embed([TOKENS])[0, :4], EXPECTED[family], atol=2e-4)
