"""Naming a run, and passing it on."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import ModelCard, constants

import captionzoo
from captionzoo.checkpoints.run_folder import BUNDLED, Run
from captionzoo.errors import UserError

COMMIT = "c0ffee" + "0" * 34


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    path = tmp_path_factory.mktemp("private") / "glove.txt"
    path.write_text("glad 0.1 0.2\nlivid 0.3 0.4\n")
    return path


@pytest.fixture(scope="module")
def shared(quickly, vectors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "mine"
    quickly(folder, settings={"vectors": vectors})
    return folder


@pytest.fixture
def hub(shared, tmp_path, monkeypatch):
    """Answers as the Hugging Face hub does, for the one repository "owner/run". Gives the paths asked for."""
    files = {path.name: path.read_bytes() for path in shared.iterdir() if path.is_file()} | {"extra.npz": b"x"}
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            listing = [{"type": "file", "path": name, "size": len(files[name]), "oid": "0"} for name in files]
            if self.path.startswith("/api/"):
                about = {"id": "owner/run", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
                content = json.dumps(listing if "/tree/" in self.path else about).encode()
            else:
                content = files.get(self.path.rpartition("/")[2]) if self.path.startswith("/owner/run/") else None
            self.send_response(404 if content is None else 200)
            self.send_header("X-Error-Code", "EntryNotFound" if content is None else "")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
            self.send_header("Content-Length", len(content or b""))
            self.end_headers()
            return content or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield asked
        server.shutdown()


def test_a_bundled_name_follows_the_task():
    assert Run.find("bundled").folder == Run.find("bundled-caption").folder == BUNDLED / "caption"
    assert Run.find("bundled", "meme").folder == Run.find("bundled-meme").folder == BUNDLED / "meme"
    with pytest.raises(UserError, match="bundled-meme holds gru-attention"):
        Run.find("bundled-meme", "caption")


def test_a_run_comes_from_the_hub_without_its_checkpoints_and_then_works_offline(hub, shared, sentences, monkeypatch):
    run = Run.find("hf://owner/run")
    assert (run.name, {path.name for path in run.folder.iterdir()}) == (
        "run",
        {"run.json", "best.safetensors", "extra.npz"},
    )
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert captionzoo.evaluate("hf://owner/run", sentences) == captionzoo.evaluate(shared, sentences)
    with pytest.raises(UserError, match="Cannot reach"):
        Run.find("hf://owner/other")


@pytest.mark.parametrize("name", ["owner/run", "runs/typo", "hf://../x", "hf://owner"])
def test_a_mistyped_name_never_leaves_the_machine(hub, name):
    with pytest.raises(UserError, match=r"is not a run|no name of a run"):
        Run.find(name)
    assert hub == []


def test_a_repository_that_holds_no_run_is_named(hub):
    with pytest.raises(UserError, match="hf://owner/model is not a run"):
        Run.find("hf://owner/model")


def test_no_file_of_a_run_holds_its_owners_paths(shared, scenes_run, tmp_path_factory):
    home = str(tmp_path_factory.getbasetemp()).encode()
    for run in (shared, scenes_run):
        assert [path for path in run.rglob("*") if path.is_file() and home in path.read_bytes()] == []


def test_only_its_owner_has_a_runs_paths(scenes_run, prepared_scenes, tmp_path, monkeypatch):
    moved = shutil.copytree(scenes_run, tmp_path / "moved")
    assert Run(moved).description.preprocessing["data"] == str(prepared_scenes.folder)
    stored = json.loads((moved / "run.json").read_text())
    stored["preprocessing"] |= {"data": str(tmp_path), "reading": {"images": "moved", "clean": "plain"}}
    stored["options"] |= {"backbone": "moved"}
    (moved / "run.json").write_text(json.dumps(stored))
    monkeypatch.chdir(tmp_path)
    planted = Run(moved).description
    assert ("data" in planted.preprocessing, planted.preprocessing["reading"]) == (False, {"clean": "plain"})
    assert planted.options["backbone"] == "(local)/moved"


def test_another_user_resumes_by_naming_the_same_file(shared, quickly, vectors, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONZOO_CACHE", str(tmp_path / "their-cache"))
    moved = shutil.copytree(shared, tmp_path / "moved")
    assert quickly(moved, steps=7, settings={"vectors": shutil.copy(vectors, tmp_path)}).first_step == 6


def test_the_card_follows_the_best_weights_until_it_is_edited(shared, quickly, vectors, tmp_path):
    moved = shutil.copytree(shared, tmp_path / "moved")
    card = ModelCard.load(moved / "README.md")
    assert (card.data.library_name, card.data.pipeline_tag) == ("captionzoo", "text-classification")
    assert "| step | 6 |" in card.text
    (moved / "README.md").write_text(edited := f"{card}\nMy own words.")
    assert quickly(moved, steps=30, save_every=None, settings={"vectors": vectors}).best_step == 30
    assert (moved / "README.md").read_text() == edited
