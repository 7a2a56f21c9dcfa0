import re

from captionzoo.checkpoints.run_folder import BUNDLED, Run


def test_the_bundled_captioner_loads_and_pins_its_backbone():
    run = Run.find(None, "caption")
    preprocessing = run.description.preprocessing
    assert re.fullmatch("[0-9a-f]{40}", preprocessing["backbone"]["revision"])
    assert "data" not in preprocessing
    assert run.load_model().config.vocabulary_size == len(preprocessing["vocabulary"]["tokens"])


def test_the_bundled_models_stay_under_30_megabytes():
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*")) < 30e6
