import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from captionzoo.evaluation.metrics import caption_metrics, interval, resampled_metrics, scored_words


def corpus(pictures, lengths=(0, 9)):
    rng = np.random.default_rng(0)

    def sentence(low, high):
        return " ".join(rng.choice(["a", "dog", "runs", "red"], rng.integers(low, high)))

    return [sentence(*lengths) for _ in range(pictures)], [[sentence(5, 11) for _ in range(3)] for _ in range(pictures)]


@pytest.mark.parametrize("lengths", [(0, 9), (9, 14)])
def test_metrics_equal_pycocoevalcaps(lengths):
    captions, references = corpus(40, lengths)
    texts = dict(enumerate(references)), {index: [caption] for index, caption in enumerate(captions)}
    wanted = [
        *Bleu(4).compute_score(*texts, verbose=0)[0],
        *(kind().compute_score(*texts)[0] for kind in (Rouge, Cider)),
    ]
    assert list(caption_metrics(captions, references).values())[:6] == pytest.approx([100 * each for each in wanted])


@pytest.mark.parametrize(
    ("text", "treebank"),
    [
        ("A dog's ball , isn't it ?", "a dog 's ball is n't it"),
        ("I can't, won't, cannot... gonna", "i ca n't wo n't can not gon na"),
        ("It's 5 o'clock: $3.50, 50% off!", "it 's 5 o'clock $ 3.50 50 % off"),
        ('A black/white "T-shirt" — dogs\' #toys', "a black/white t-shirt dogs #toys"),
    ],
)
def test_words_are_split_as_the_ptb_tokenizer_splits_them(text, treebank):
    assert scored_words(text) == treebank


def test_texts_without_words_score_zero():
    assert caption_metrics(["", "!"], [["..."], ["?"]], with_control=True)["cider"] == 0


def test_intervals_hold_the_score_and_narrow_with_more_pictures():
    widths = []
    for pictures in (50, 200):
        scores, draws = caption_metrics(*corpus(pictures)), resampled_metrics(*corpus(pictures))
        assert all(interval(draws[name])[0] < scores[name] < interval(draws[name])[1] for name in draws)
        widths.append(np.ptp(interval(draws["rouge_l"])))
    assert widths[0] / widths[1] == pytest.approx(2, rel=0.3)
