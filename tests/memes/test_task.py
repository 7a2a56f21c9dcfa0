"""A tiny captioner, trained on a table of a user's own."""

import pytest
import tensorflow as tf

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.checkpoints.weights import assign_overlap, weight_arrays
from captionzoo.errors import UsageError, UserError
from captionzoo.exporting import export
from captionzoo.memes.captioner import MemeCaptioner
from captionzoo.zoo.gru_attention import GruAttention


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("pairs") / "pairs.csv"
    rows = [f"the T{n} never works,T{n} y u no work\nI lost my K{n},my K{n} | so it goes" for n in range(40)]
    path.write_text("\n".join(["sentence,meme", *rows]))
    return path


@pytest.fixture(scope="module")
def run(table):
    vectors = table.with_name("vectors.txt")
    vectors.write_text("work 0.5 1\nkettle 2 3\n")
    settings = {"vectors": vectors, "max_words": 8, "xla": "off"}
    captionzoo.train("gru-attention", table, table.with_name("run"), preset="tiny", steps=90, settings=settings)
    return Run(table.with_name("run"))


@pytest.fixture(scope="module")
def captioner(run):
    return MemeCaptioner.load(run.folder)


def test_it_learns_to_copy_names_that_it_never_saw(run, table):
    figures = captionzoo.evaluate(run.folder, table)
    assert (figures["pairs"], figures["exact"], figures["same_form"], figures["last_resort"]) == (8, 1, 1, 0)


def test_word_vectors_are_kept_in_the_run(captioner):
    assert captioner.model.vectors.numpy()[captioner.lexicon.known.index("kettle")].tolist() == [2, 3]


def test_the_export_writes_what_the_captioner_drafts(run, captioner, tmp_path):
    asked = [
        ("the Zoë-9 never works.", "anger", None),
        ("I lost my “Ünit”", "", None),
        ("The\u00a0kettle’s 4,000 (big) lids,\nnever… work 😭 at all!", "joy", "plain"),
    ]
    export(run.folder, tmp_path / "saved")
    loaded = tf.saved_model.load(tmp_path / "saved")

    def serve(*rows):
        columns = {name: [row[at] or "" for row in rows] for at, name in enumerate(("texts", "emotions", "forms"))}
        return loaded.signatures["serving_default"](
            **{name: tf.constant(cells, "string") for name, cells in columns.items()}
        )

    served, drafts = serve(*asked), [found[0] for found in captioner.drafts(asked)]
    assert [text.decode() for text in served["captions"].numpy()] == [draft.text for draft in drafts]
    assert served["scores"].numpy() == pytest.approx([draft.log_probability for draft in drafts], abs=1e-3)
    assert [draft.text for draft in drafts[:2]] == ["Zoë-9 | y u no work", "my Ünit | so it goes"]
    assert serve()["captions"].shape == (0,)
    assert serve((" ", "", ""))["captions"].numpy().tolist() == [b""]
    with pytest.raises(tf.errors.InvalidArgumentError, match="forms needs"):
        serve(("tea", "", "sonnet"))


def test_fine_tuning_keeps_every_old_token_and_adds_the_new_ones(run, tmp_path):
    table = tmp_path / "more.csv"
    table.write_text("sentence,meme,form\n" + "".join(f"rain {n},rain {n} | oh well,Shrug\n" for n in range(9)))

    def check(job):
        model, old = GruAttention.create(job.model_config), run.description.preprocessing["tokens"]
        assign_overlap(model, run.best_weights())
        assert job.preprocessing["tokens"] == [*old, "(shrug)", "oh well"]
        assert (weight_arrays(model)["tokens.table"][: len(old)] == run.best_weights()["tokens.table"]).all()
        raise UserError("checked")

    with pytest.raises(UserError, match="checked"):
        captionzoo.train("gru-attention", table, tmp_path / "tuned", start_from=run.folder, adjust=check)


def test_an_option_for_pictures_is_refused(table, tmp_path):
    with pytest.raises(UsageError, match="--images does not apply"):
        captionzoo.train("gru-attention", table, tmp_path / "run", reading={"images": "photos"})
