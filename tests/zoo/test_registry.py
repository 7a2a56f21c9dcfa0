import pytest

import captionzoo
from captionzoo.errors import UsageError
from captionzoo.zoo import registry
from captionzoo.zoo.plugins import load_plugin
from captionzoo.zoo.vit_features import VitFeatures


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "ARCHITECTURES", dict(registry.ARCHITECTURES))


def test_the_listing_agrees_with_the_classes():
    assert all(entry.load().task == entry.task for entry in registry.ARCHITECTURES.values())


def test_a_class_may_register_again_but_take_no_others_name():
    def defined():
        class Mine(VitFeatures):
            """My own."""

        return Mine

    captionzoo.register("mine")(defined())
    latest = captionzoo.register("mine")(defined())
    assert (registry.architecture("mine").load(), registry.architecture("mine").summary) == (latest, "My own.")
    for name, model_class in {"perceiver": latest, "mine": type("Other", (VitFeatures,), {})}.items():
        with pytest.raises(UsageError, match="under another"):
            captionzoo.register(name)(model_class)


@pytest.mark.parametrize("name", ["missing.py", "no/such", "no_such_module", "json.nothing", "", ".hidden"])
def test_a_plugin_that_is_not_there_gets_a_message(name):
    with pytest.raises(UsageError, match="--plugin"):
        load_plugin(name)


def test_a_plugins_own_missing_import_keeps_its_traceback(tmp_path, monkeypatch):
    (tmp_path / "faulty_plugin.py").write_text("import no_such_module")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="no_such_module"):
        load_plugin("faulty_plugin")
