"""`download`, `cache` and the page's progress, against a hub on loopback."""

import hashlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from captionzoo.checkpoints.run_folder import Run
from captionzoo.cli.main import main
from captionzoo.data_pipeline.features import BackboneSpec, FeatureStore
from captionzoo.data_pipeline.preparing.cached import open_data
from captionzoo.downloads import default_models, download, needs_download
from captionzoo.pretrained.hub import find_model
from captionzoo.web.progress import Progress

FILES = {
    "config.json": b"{}",
    "preprocessor_config.json": b"[]",
    "tokenizer.json": b"{}",
    "model.safetensors": bytes(24_000_000),
}
HALF = 12_000_000


class AnyModel(BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, filename = self.path.split("/")[-2:]
        content = FILES[filename]
        self.send_response(200)
        headers = {"X-Repo-Commit": revision, "ETag": hashlib.sha1(self.path.encode()).hexdigest()}
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        self.wfile.write(content[:HALF])
        if content[HALF:]:
            self.server.may_finish.wait(20)
            self.wfile.write(content[HALF:])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), AnyModel) as server:
        server.may_finish = threading.Event()
        server.may_finish.set()
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {"ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": False}
        settings["HUGGINGFACE_CO_URL_TEMPLATE"] = address + "/{repo_id}/resolve/{revision}/{filename}"
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("CAPTIONZOO_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def listed(capsys, *words):
    capsys.readouterr()
    assert main(["cache", *words, "--json"]) == 0
    return {entry["name"]: entry["bytes"] for entry in map(json.loads, capsys.readouterr().out.splitlines())}


def test_after_download_every_default_model_is_there_offline(monkeypatch, capsys):
    monkeypatch.setattr("captionzoo.cli.download._answer_once", lambda job: None)  # these weights are only zeros
    bundled = [Run.find(name) for name in ("bundled-smolvlm", "bundled", "bundled-emotion")]
    assert all(map(needs_download, bundled))
    assert main(["download"]) == 0
    assert capsys.readouterr().err.count("(24 MB)") == len(default_models()) >= 4

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert not any(map(needs_download, bundled))
    assert main(["download"]) == 0
    for pinned in default_models():
        name, revision = pinned.split("@")
        assert find_model(name).revision == revision


def test_clearing_spares_other_programs_models_and_the_users_files(scenes, tmp_path, capsys):
    assert listed(capsys) == {}
    [ours] = download("meme")
    theirs = [find_model(f"{name}@{'f' * 40}").path("tokenizer.json") for name in ("other/model", ours.name)]
    open_data(scenes, {"workers": 0}, 16)
    FeatureStore(BackboneSpec("any", "0", 16, 4)).missing([])
    mine = tmp_path / "cache" / "prepared" / "notes.txt"
    mine.write_text("mine")

    assert listed(capsys, "--clear").keys() == {"prepared", "features"}
    assert listed(capsys) == listed(capsys, "--clear", "models") == {ours.name: 2 * HALF + 4}
    assert listed(capsys) == {}
    assert all(path.exists() for path in [mine, *theirs])


def test_the_servers_status_follows_a_download(hub):
    progress = Progress()

    def load():
        with progress.task("caption", "Loading the captioner"):
            return download("meme")

    hub.may_finish.clear()
    with progress.listening(), ThreadPoolExecutor() as pool:
        loading, seen = pool.submit(load), {}
        while not seen.get("arrived_bytes") and not loading.done():
            time.sleep(0.01)
            seen = next((task["download"] for task in progress.summaries()), None) or {}
        hub.may_finish.set()
    assert (seen["name"], seen["total_bytes"]) == (loading.result()[0].name, 2 * HALF)
    assert seen["arrived_bytes"] <= HALF
    assert progress.summaries() == []
