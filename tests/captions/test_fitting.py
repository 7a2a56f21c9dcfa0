import pytest

from captionzoo.training import train


class Planned(Exception):
    pass


def planned(data, out, **options):
    def stop(job):
        raise Planned(job)

    with pytest.raises(Planned) as caught:
        train("perceiver", data, out, adjust=stop, **options)
    [job] = caught.value.args
    return job.model_config.picture_size, job.model_config.dropout, job.training_batches.mixup


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"steps": 100}, (64, 0, 0)),  # 40 passes over 160 pictures
        ({"steps": 200}, (64, 0.05, 0.2)),
        ({"minutes": 5}, (64, 0.1, 0.4)),
        ({"minutes": 20}, (96, 0.1, 0.4)),
        ({"minutes": 20, "settings": {"cnn_stages": 2, "mixup": 0}}, (64, 0.1, 0)),
    ],
)
def test_the_preset_follows_the_budget_and_the_data_and_yields_to_the_user(scenes, tmp_path, options, expected):
    assert planned(scenes / "captions.csv", tmp_path, **options) == expected
