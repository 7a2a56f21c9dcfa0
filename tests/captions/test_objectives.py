import numpy as np
import pytest
from keras import ops

from captionzoo.captions.objectives import NextToken
from captionzoo.checkpoints.run_folder import Run
from captionzoo.errors import UsageError
from captionzoo.runtime.backend import backend
from captionzoo.runtime.compiling import compiled
from captionzoo.training import plan_job, train


def gradients_by_path(model, objective, batch):
    def loss():
        return objective(model, batch, True).loss, ops.zeros(())

    gradients, _ = backend().gradients(loss, model.trainable_weights)
    return {weight.path: np.asarray(each) for weight, each in zip(model.trainable_weights, gradients, strict=True)}


def test_the_contrastive_loss_teaches_the_cnn_and_leaves_the_decoder_and_the_reported_loss(prepared_scenes):
    request, job = plan_job("vit-features", prepared_scenes.folder, "tiny", contrastive=1, batch_size=8)
    model = request.model_class.create(job.model_config)
    batch = {
        name: ops.convert_to_tensor(each) for name, each in (job.training_batches.batch(0) | job.constants).items()
    }
    plain, steered = (gradients_by_path(model, NextToken(contrastive=weight), batch) for weight in (0, 1))
    first, last = model.grid.embed.kernel.path, model.decoder[0].feed_forward.out.kernel.path
    assert np.linalg.norm(steered[first] - plain[first]) > np.linalg.norm(plain[first])
    np.testing.assert_allclose(steered[last], plain[last], atol=1e-5)
    losses = [float(NextToken(contrastive=weight)(model, batch, True).loss) for weight in (0, 1)]
    assert losses[0] == pytest.approx(losses[1])


def test_self_critical_training_needs_a_trained_run(prepared_scenes, tmp_path):
    with pytest.raises(UsageError, match="--from"):
        train("perceiver", prepared_scenes.folder, tmp_path / "run", preset="tiny", steps=1, objective="cider")


@pytest.mark.slow
def test_the_reward_alone_raises_cider(prepared_scenes, tmp_path):
    from captionzoo.trainers.cider import IdfTable, cider_d

    data = prepared_scenes.folder
    train("perceiver", data, tmp_path / "first", preset="tiny", steps=60)
    jobs = []
    settings = {"reward_weight": 1e6, "learning_rate": 2e-3}
    options = {"preset": "tiny", "settings": settings, "adjust": lambda job: jobs.append(job) or job}
    train(
        "perceiver", data, tmp_path / "second", steps=100, start_from=tmp_path / "first", objective="cider", **options
    )
    [job] = jobs
    batch = job.training_batches.batch(0) | job.constants

    def reward(run):
        model = Run(run).load_model()

        def scores(batch):
            table = IdfTable(batch["ngram_hashes"], batch["ngram_idf"])
            return cider_d(job.objective.sample(model, batch), batch["references"], table)

        return np.mean(compiled(scores)(batch))

    assert reward(tmp_path / "second") > 1.2 * reward(tmp_path / "first")
