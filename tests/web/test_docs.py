"""The manual's examples: every command line must parse, and the Python is run.

What would download a model or train for minutes gets a small stand-in; the calls themselves are the docs' own.
"""

import ast
import re
import shlex
import shutil
from importlib import import_module
from inspect import signature
from pathlib import Path

import pytest
from PIL import Image

import captionzoo
from captionzoo import training
from captionzoo.cli.main import COMMANDS, main, parse
from captionzoo.inference import describers
from captionzoo.inference.captioner import Captioner
from captionzoo.inference.classifier import EmotionClassifier
from captionzoo.memes.captioner import MemeCaptioner
from captionzoo.memes.template_folders import BUNDLED
from captionzoo.posts import writers
from captionzoo.posts.maker import PostMaker

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# tests/export and tests/pretrained make these calls, on exports and backbones of their own.
ONLY_IMPORTED = re.compile(r"saved_model\.load|load_backbone|ClipScorer\(")
QUICK_COMMANDS = ("caption", "meme", "post")


def blocks(text, language):
    return [code for kind, code in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text) if kind == language]


def command_lines(text):
    lines = re.findall(r"(?m)^ *captionzoo (.*?)(?: > \S+| {3,}.*)?$", text.replace("\\\n", " "))
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def desk(tmp_path, monkeypatch, scenes, scenes_run, photo, studio, classifier):
    """A working folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "holiday").mkdir()
    for name in ("photo.jpg", "a.jpg", "b.heic", "figs.jpg", "holiday/beach.jpg"):
        Image.open(photo).save(name)
    for source, name in ((scenes, "photos"), (scenes_run, "runs/mine"), (BUNDLED / "furious", "my-templates/furious")):
        shutil.copytree(source, name)

    def plan_only(*arguments, real=training.train, **options):
        asked = signature(real).bind(*arguments, **options).arguments
        training.plan_job(asked["model"], asked["data"], **asked.get("settings", {}))

    captioner, meme_captioner, writer = studio.find_run(None).captioner(), studio.memes.captioner, studio.posts.writer
    monkeypatch.setattr(training, "train", plan_only)
    monkeypatch.setattr(Captioner, "load", lambda run=None, **_: captioner)
    monkeypatch.setattr(MemeCaptioner, "load", lambda run=None: meme_captioner)
    monkeypatch.setattr(EmotionClassifier, "load", lambda run=None, fast=False: classifier)
    monkeypatch.setattr(writers, "load_writer", lambda *_: writer)
    monkeypatch.setattr(PostMaker, "meaning", staticmethod(studio.posts.meaning))
    monkeypatch.setattr(describers, "load_describer", lambda *_: studio.posts.describer)


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_and_links_lead_somewhere(page):
    for words in command_lines("".join(blocks(PAGES[page], ""))):
        parse(words)
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for path, heading in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        target = folder / (path or page)
        assert target.exists(), path
        if heading:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert heading in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(name):
    examples = command_lines(import_module(f"captionzoo.cli.{name}").__doc__.partition("examples:")[2])
    assert examples
    for words in examples:
        parse(words)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if blocks(text, "python")])
@pytest.mark.slow
def test_python_examples_run(page, desk, site):
    names = {}
    for code in blocks(PAGES[page], "python"):
        tree = ast.parse(code.replace("http://127.0.0.1:8000/", site))
        if ONLY_IMPORTED.search(code):
            tree.body = [line for line in tree.body if isinstance(line, ast.Import | ast.ImportFrom)]
        exec(compile(tree, page, "exec"), names)


@pytest.mark.parametrize("page", ["README.md", "captioning.md"])
@pytest.mark.slow
def test_the_first_commands_run(page, desk):
    for words in command_lines("".join(blocks(PAGES[page], ""))):
        assert words[0] not in QUICK_COMMANDS or main(words) == 0, words


def test_every_public_name_is_documented_and_known_to_type_checkers():
    source = Path(captionzoo.__file__).read_text("utf-8")
    for name in captionzoo.__all__:
        assert getattr(captionzoo, name).__doc__, name
        assert f"`{name}`" in PAGES["python.md"]
        assert f"from {getattr(captionzoo, name).__module__} import {name} as {name}" in source
