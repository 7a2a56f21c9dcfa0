"""The contract tests, for our models and for yours. They need pytest.

from captionzoo.testing import GeneratorContract

class TestMine(GeneratorContract):
    model_name = "own-model"
"""

from dataclasses import fields
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pytest
from keras import ops

from captionzoo.checkpoints.weights import assign_all, named_variables, weight_arrays
from captionzoo.data_pipeline.batching.packing import pack_texts
from captionzoo.data_pipeline.batching.shares import is_by_row
from captionzoo.data_pipeline.shapes import write_scenes
from captionzoo.data_pipeline.vocabulary import END, START, UNKNOWN
from captionzoo.decoding.options import SearchOptions
from captionzoo.decoding.search import generate
from captionzoo.runtime.compiling import compiled
from captionzoo.trainers.config import TrainingConfig
from captionzoo.trainers.losses import Sums
from captionzoo.trainers.replica import Replica
from captionzoo.trainers.task import Job, Request
from captionzoo.trainers.trainer import create_model
from captionzoo.training import plan_job, task_of
from captionzoo.zoo.contracts import Batch, Generator, Tensor, ZooModel
from captionzoo.zoo.registry import PRESETS

LEAST_LIKELY = -20.0  # how impossible an impossible token is does not matter

Plan = tuple[Request, Job]


class ModelContract:
    """What every model must do. Set `model_name`; for any task but captions, also override the fixture `data`."""

    model_name: str

    @pytest.fixture(scope="class")
    @classmethod
    def data(cls, tmp_path_factory: pytest.TempPathFactory) -> Path:
        """A small source for the model's task."""
        folder = tmp_path_factory.mktemp("scenes")
        write_scenes(folder, {"train": 8, "validation": 2})
        return folder

    @pytest.fixture(scope="class")
    @classmethod
    def settings(cls) -> dict[str, Any]:
        """Laid over the tiny preset."""
        return {}

    @pytest.fixture(scope="class")
    @classmethod
    def plan(cls, data: Path, settings: dict[str, Any]) -> Plan:
        """As `train` would have it."""
        return plan_job(cls.model_name, data, "tiny", **{"batch_size": 4, "precision": "float32"} | settings)

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, plan: Plan) -> ZooModel:
        """With noise on its weights, since one that starts at zero would hide a mistake."""
        made, rng = create_model(*plan), np.random.default_rng(0)
        for weight in made.trainable_weights:
            weight.assign_add(rng.normal(0, 0.03, weight.shape).astype("float32"))
        return made

    def test_presets_name_only_real_settings(self, plan: Plan) -> None:
        model_class = plan[0].model_class
        kinds = (model_class.Config, task_of(self.model_name).options, TrainingConfig)
        for preset in {*PRESETS, *model_class.presets}:
            unknown = model_class.presets[preset].keys() - {item.name for kind in kinds for item in fields(kind)}
            assert not unknown, f"{preset} names {unknown}"

    def test_a_row_gives_the_same_alone_and_in_a_batch(self, plan: Plan, model: ZooModel) -> None:
        _assert_same_logits(model(_inputs(plan, rows=1)), model(_inputs(plan))[:1])

    @pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
    def test_mixed_precision_stays_close_and_keeps_float32_weights(
        self, plan: Plan, model: ZooModel, precision: str
    ) -> None:
        mixed = type(model).create(model.config, precision)
        assign_all(named_variables(mixed), weight_arrays(model))
        assert {weight.dtype for weight in mixed.trainable_weights} == {"float32"}
        found, expected = (_log_probabilities(each(_inputs(plan))) for each in (mixed, model))
        possible = expected > LEAST_LIKELY
        assert np.median(np.abs(found - expected)[possible]) < 0.05 * expected[possible].std()

    def test_it_reloads_from_a_keras_file(self, plan: Plan, model: ZooModel, tmp_path: Path) -> None:
        model.save(tmp_path / "model.keras")
        _assert_same_logits(keras.saving.load_model(tmp_path / "model.keras")(_inputs(plan)), model(_inputs(plan)))

    def test_the_compiled_step_learns_a_batch(self, plan: Plan) -> None:
        request, job = plan
        replica = Replica(create_model(request, job), job.objective, request.training, job.constants)
        batch = job.training_batches.batch(0)
        first, *_, last = (Sums(*np.asarray(replica.step([batch], 5e-3))).loss for _ in range(60))
        assert last < 0.9 * first, f"the loss went from {first} to {last}"


class GeneratorContract(ModelContract):
    """What a model that writes text must do as well."""

    def test_cached_decoding_equals_teacher_forcing(self, plan: Plan, model: Generator) -> None:
        inputs = _inputs(plan, rows=2)
        memory, words = model.encode(inputs), _words(inputs)
        texts = np.stack([words, words[:, ::-1]], axis=1)  # [inputs, beams, length]
        forced = np.stack([_scored(model, memory, texts[:, beam, None]) for beam in range(2)], axis=1)
        context, cache = model.prefill(memory, 2, 6)
        for position, tokens in enumerate([np.full_like(texts[..., 0], START), *np.moveaxis(texts, -1, 0)]):
            logits, cache = model.step(context, cache, *map(ops.convert_to_tensor, (tokens, np.int32(position))))
            _assert_same_logits(logits[..., : forced.shape[-1]], forced[:, :, position])

    def test_packed_texts_do_not_see_each_other(self, plan: Plan, model: Generator) -> None:
        inputs = _inputs(plan, rows=2)
        memory, words = model.encode(inputs), _words(inputs)
        one, other = (_scored(model, memory, np.stack([first, words], axis=1)) for first in (words, words[:, ::-1]))
        second_text = words.shape[1] + 1
        _assert_same_logits(one[:, second_text:], other[:, second_text:])

    def test_the_compiled_search_scores_as_teacher_forcing_does(self, plan: Plan, model: Generator) -> None:
        inputs = _inputs(plan, rows=2)
        options = SearchOptions(beams=3, min_length=4, max_length=4, length_penalty=0)
        seeds = np.zeros(len(inputs["tokens"]), "int32")
        tokens, scores = map(np.asarray, compiled(lambda batch: generate(model, batch, options, seeds))(inputs))
        for beam in (0, 2):
            text = tokens[:, beam, :4]
            forced = np.asarray(ops.log_softmax(_scored(model, model.encode(inputs), text[:, None])))
            targets = np.pad(text, ((0, 0), (0, 1)), constant_values=END)[..., None]
            np.testing.assert_allclose(scores[:, beam], np.take_along_axis(forced, targets, -1).sum((1, 2)), atol=1e-3)


def _inputs(plan: Plan, rows: int | None = None) -> Batch:
    job = plan[1]
    batch = {name: array[:rows] for name, array in job.training_batches.batch(0).items() if is_by_row(name)}
    return {name: ops.convert_to_tensor(array) for name, array in (batch | job.constants).items()}


def _words(inputs: Batch) -> np.ndarray:
    """Three tokens that are valid for each row."""
    rows = np.asarray(inputs["tokens"])
    return np.stack([np.resize(np.append(row[row > UNKNOWN], UNKNOWN + 1), 3) for row in rows]).astype("int32")


def _scored(model: Generator, memory: Any, texts: np.ndarray) -> np.ndarray:
    """Teacher-forced logits for texts [inputs, texts of each, length]."""
    packed = pack_texts(texts.tolist(), texts.shape[1] * (texts.shape[2] + 1), max_tokens=texts.shape[2])
    return np.asarray(model.score(memory, *(ops.convert_to_tensor(packed[name]) for name in ("tokens", "positions"))))


def _log_probabilities(logits: Tensor) -> np.ndarray:
    found = np.asarray(ops.maximum(ops.log_softmax(ops.cast(logits, "float32")), LEAST_LIKELY))
    assert np.isfinite(found).all(), "the logits are not finite"
    return found


def _assert_same_logits(found: Tensor, expected: Tensor) -> None:
    np.testing.assert_allclose(_log_probabilities(found), _log_probabilities(expected), atol=1e-4)
