import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from captionzoo.errors import UserError
from captionzoo.memes.forms import CHOICE, EMOTIONS, FORMS
from captionzoo.memes.template_folders import BUNDLED, find_template, load_templates
from captionzoo.memes.templates import Box, choose_templates

bundled = load_templates()


def write(parent, config, name="mine"):
    folder = parent / name
    folder.mkdir(exist_ok=True)
    Image.new("RGB", (8, 8)).save(folder / "default.png")
    (folder / "config.yml").write_bytes(config if isinstance(config, bytes) else config.encode())
    return folder


@pytest.mark.parametrize("emotion", EMOTIONS)
def test_every_form_has_several_bundled_templates_of_each_emotion(emotion):
    for form in [*FORMS, None]:
        chosen = choose_templates(bundled, emotion, form, count=4)
        assert sum(emotion in template.emotions for template in chosen) >= (1 if form == CHOICE else 3)
        assert all((template.forms == {CHOICE}) == (form == CHOICE) for template in chosen)
        assert emotion in chosen[0].emotions


def test_every_bundled_folder_loads_and_the_assets_stay_small():
    assert len(bundled) == len(list(BUNDLED.iterdir()))
    assert sum(path.stat().st_size for path in BUNDLED.parent.rglob("*") if path.is_file()) < 6_000_000


def test_choice_follows_the_seed_and_favours_the_form():
    def picks(templates):
        return [choose_templates(templates, "neutral", "not-sure-if", seed=seed)[0].id for seed in range(40)]

    assert picks(bundled) == picks(bundled[::-1])
    assert len(set(picks(bundled))) > 1
    assert sum(pick in ("thinking", "sceptical") for pick in picks(bundled)) > 30


@pytest.mark.parametrize(
    ("config", "forms", "emotions"),
    [
        ("name: Owl\nexample: [not sure if night, or just dark]", {"not-sure-if"}, set()),
        ("name: Change My Mind\ntext: [{angle: 20}]\nexample: [soup is a drink]", {"change-my-mind"}, set()),
        ("name: Drakeposting\nkeywords:\n  -\nexample: [tea, coffee]", {CHOICE}, set()),
        ("name: Cat\nkeywords: [crying]\nexample: [so happy, today]", None, {"sadness"}),
        ("name: It's a Trap!\nexample: [free lunch, its a trap]", set(), set()),
        ("example: ['', kaboom]", set(), set()),
        ("text: [{}, {anchor_y: 0.4}, {anchor_y: 0.8}]", set(), set()),
        ("text: [{scale_x: 0.3}, {anchor_x: 0.6, scale_x: 0.3}]", set(), set()),
        ("name: Crying Drake\nemotions: joy\nforms: [advice]", {"advice"}, {"joy"}),
        ("", None, set()),
    ],
)
def test_forms_and_emotions_are_stated_or_worked_out(tmp_path, config, forms, emotions):
    (template,) = load_templates(write(tmp_path, config))
    assert (template.forms, template.emotions) == (forms, emotions)


def test_catchphrase_template_is_first_for_its_form_and_unused_for_others(tmp_path):
    mine = load_templates(write(tmp_path, "example: [not sure if night, or just dark]"))
    assert choose_templates(bundled + mine, "fear", "not-sure-if") == mine
    with pytest.raises(UserError, match='No template fits the form "advice"'):
        choose_templates(mine, "neutral", "advice")


def test_template_of_unknown_emotion_beats_one_of_the_wrong_emotion(tmp_path):
    write(tmp_path, "name: Success Cat", "cat")
    write(tmp_path, "name: Dog", "dog")
    assert {choose_templates(load_templates(tmp_path), "sadness", None, seed=s)[0].id for s in range(9)} == {"dog"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_reads_the_same_however_it_was_saved(tmp_path, encoding):
    config = "text:\r\n  - color: '#ffcc00'\r\n    angle: 5\r\nexample: [café, 2]\r\n".encode(encoding)
    (template,) = load_templates(write(tmp_path, config))
    assert (template.boxes, template.example) == ((Box(color="#ffcc00", angle=5),), ("café", "2"))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("text: [", "not valid YAML"),
        ("name: !!python/name:os.getcwd", "not valid YAML"),
        ("[" * 600, "not valid YAML"),
        ("- a list", "must hold keys"),
        ("text: []", "`text` must list"),
        ("text: [{}, {anchor_x: 40}]", "text box 2: `anchor_x` must be a number"),
        ("text: [{scale_y: .nan}]", "`scale_y` must be a number"),
        ("text: [{colour: red}]", 'Did you mean "color"'),
        ("text: [{color: blurple}]", "not a colour"),
        ("text:\n- color: #fff", "Put quotes"),
        ("text: [{style: shouty}]", "Unknown style"),
        ("text: [{start: 0.8, stop: 0.2}]", "never shows"),
        ("emotions: [joyful]", 'Did you mean "joy"'),
        ("forms: [prefer, advice]", "no other form"),
        ("example: [[nested]]", "list of texts"),
        pytest.param("#" * 70_000, "over the limit", id="huge"),
    ],
)
def test_broken_config_is_named_with_its_cause(tmp_path, config, cause):
    write(tmp_path, config)
    with pytest.raises(UserError, match=rf"mine.config\.yml: .*{cause}"):
        load_templates(tmp_path)


@pytest.mark.parametrize("name", ["config.yml", "default.png"])
def test_file_that_is_missing_or_links_out_of_the_folder_is_refused(tmp_path, name):
    folder = write(tmp_path, "name: Mine")
    (folder / name).rename(tmp_path / name)
    with pytest.raises(UserError, match="has no"):
        load_templates(folder)
    (folder / name).symlink_to(tmp_path / name)
    with pytest.raises(UserError, match="is a link that leaves"):
        load_templates(folder)


def test_broken_template_in_a_collection_is_reported_and_refused_by_name(tmp_path, caplog):
    for name, config in {"good": "", "bad": "text: 3", "_error": ""}.items():
        write(tmp_path, config, name)
    assert [template.id for template in load_templates(tmp_path)] == ["good"]
    assert "`text` must list" in caplog.text
    with pytest.raises(UserError, match="`text` must list"):
        find_template("bad", tmp_path)
    with pytest.raises(UserError, match="Unknown template"):
        find_template("../good", tmp_path / "bad")


values = st.sampled_from(["1", "-3", ".inf", "no", "~", "red", "[]", "[a]", "{a: b}", "2020-13-45", "''", "[~]", "*a"])
keys = st.sampled_from(["name", "text", "example", "forms", "emotions", "style", "color", "font", "stop", "1", "~"])
mappings = st.dictionaries(keys, values, max_size=2).map(lambda pairs: ", ".join(map(": ".join, pairs.items())))


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(mappings, mappings)
def test_any_config_loads_or_is_refused_with_a_message(tmp_path, box, rest):
    try:
        assert load_templates(write(tmp_path, f"{{text: [{{{box}}}], {rest}}}"))[0].boxes
    except UserError as error:
        assert "config.yml" in str(error)
