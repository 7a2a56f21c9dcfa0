"""A fine-tuned writer as a SavedModel."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from captionzoo.checkpoints.run_folder import Run
from captionzoo.cli.main import main
from captionzoo.decoding.options import SearchOptions
from captionzoo.decoding.search import generate
from captionzoo.errors import UserError
from captionzoo.exports.in_graph.subwords import subword_tokenizer
from captionzoo.inference.language_model import open_run
from captionzoo.posts.brief import make_brief
from captionzoo.posts.prompts import brief_text
from captionzoo.posts.training.packed import pack_prompts
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.language_models import open_checkpoint

BRIEFS = [
    brief_text(make_brief("pear tarts are back", "sincerity")),
    brief_text(make_brief("Señor Fig 🎉 opens at 10,  with 月餅", "excitement", hashtags="Figs")),
    "",
]
MAX_LENGTH = 48
CLIENT = """
import json, sys
sys.modules["captionzoo"] = sys.modules["tensorflow_text"] = sys.modules["tokenizers"] = None
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
def ask(briefs):
    try:
        answer = model.signatures["serving_default"](briefs=tf.constant(briefs, tf.string))
    except tf.errors.InvalidArgumentError as refusal:
        return refusal.message
    columns = (answer[name].numpy().tolist() for name in ("drafts", "scores", "ended"))
    return [[draft.decode(), score, ended] for draft, score, ended in zip(*columns)]
print(json.dumps([ask(briefs) for briefs in json.load(sys.stdin)]))
"""
PARTS = [*"aab10 \n\r\t'!é½٣月🍐▁\u0301\u00a0\u2028\x00[]", "  ", "pear", "'s", "</s>", "<|im_end|>", "\U0010fffd"]
PARTS += ["[pear]", "[link]", "[space]", "[u41]", "[u0]", "[ud800]", "[u110000]"]


def subwords_of(folder):
    return open_checkpoint(find_model(str(folder))).subwords


def in_process(run, brief):
    """By the model as it was trained: its changes not merged, and one brief without padding."""
    checkpoint, _, _ = open_run(run)
    prompt = checkpoint.subwords.prompt([{"role": "user", "content": brief}])
    inputs = tf.nest.map_structure(tf.constant, pack_prompts([[prompt]], len(prompt))) | checkpoint.weights("float32")
    options = SearchOptions(beams=2, max_length=MAX_LENGTH, no_repeat=8)
    tokens, scores = generate(run.load_model(), inputs, options, tf.zeros([1], "int32"))
    best = tokens[0, 0].numpy()
    return [
        checkpoint.subwords.decode(best),
        pytest.approx(float(scores[0, 0]), abs=1e-3),
        np.count_nonzero(best) < MAX_LENGTH,
    ]


@pytest.mark.slow
def test_the_export_writes_the_runs_drafts_at_any_batch_size_with_tensorflow_alone(writer_run, tmp_path):
    out = tmp_path / "out"
    assert main(["export", str(writer_run), "--out", str(out), "--beams", "2", "--max-length", str(MAX_LENGTH)]) == 0
    asked = json.dumps([BRIEFS, BRIEFS[:1], [], ["", "a" * 10_001], ["月" * 1000]])
    done = subprocess.run([sys.executable, "-c", CLIENT, out], input=asked, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    together, alone, none, too_long, too_many_tokens = json.loads(done.stdout)

    wanted = [in_process(Run(writer_run), brief) for brief in BRIEFS[:2]]
    assert (together[:2], len(together), alone, none) == (wanted, 3, wanted[:1], [])
    assert alone[0][0] == "Pear tarts are back, and we have missed them as much as you have. 🍐"
    assert "briefs[1] has 10001 characters" in too_long
    assert "tokens, and the limit is 2560" in too_many_tokens

    assert b"XlaDynamicUpdateSlice" not in (out / "saved_model.pb").read_bytes()
    stored = sum(np.prod(shape) for name, shape in tf.train.list_variables(str(out / "variables/variables")) if shape)
    assert stored == sum(map(np.prod, open_run(Run(writer_run))[0].config().weight_shapes().values()))


def test_sampling_is_refused(writer_run, tmp_path):
    assert main(["export", str(writer_run), "--out", str(tmp_path / "out"), "--temperature", "0.5"]) == 2
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("family", ["tiny_llama", "tiny_t5"])
def test_the_graph_reads_and_writes_text_as_the_writer_does(request, family):
    subwords = subwords_of(request.getfixturevalue(family))
    tokenizer = subword_tokenizer(subwords)
    prompt = tf.function(tokenizer.prompt, input_signature=[tf.TensorSpec([], "string")], autograph=False)
    decode = tf.function(tokenizer.decode, input_signature=[tf.TensorSpec([None], "int32")], autograph=False)
    texts = st.lists(st.sampled_from(PARTS), max_size=12).map("".join)

    @settings(derandomize=True, deadline=None, max_examples=100)
    @given(texts, st.lists(st.sampled_from([0, *subwords.ordinary()]), max_size=8))
    @example("".join(PARTS), [])
    def check(text, tokens):
        assert prompt(text).numpy().tolist() == subwords.prompt([{"role": "user", "content": text}])
        assert decode(np.int32(subwords.encode(text))).numpy().decode() == text
        assert decode(np.int32(tokens)).numpy().decode() == subwords.decode(tokens)

    check()


def test_a_tokenizer_that_the_graph_would_get_wrong_is_refused(tiny_llama, tmp_path):
    path = shutil.copytree(tiny_llama, tmp_path / "lowering") / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"normalizer": {"type": "Lowercase"}}))
    with pytest.raises(UserError, match="cannot hold"):
        subword_tokenizer(subwords_of(path.parent))
