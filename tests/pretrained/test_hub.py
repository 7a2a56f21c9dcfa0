import hashlib
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import ml_dtypes
import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save, save_file

from captionzoo.errors import UserError
from captionzoo.pretrained.hub import find_model

COMMIT = "c0ffee" + "0" * 34
FILES = {"config.json": b'{"model_type": "vit"}', "model.safetensors": save({"big": np.ones(3_000_000, "float32")})}


class Hub(BaseHTTPRequestHandler):
    """Answers as the Hugging Face hub does, for the one model "owner/model"."""

    def do_HEAD(self):
        self.server.requests.append(f"{self.command} {self.path}")
        if self.server.down:
            return b""
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, filename = rest.partition("/")
        status, error = 200, ""
        if repository != "owner/model":
            status, error = 401, "GatedRepo" if repository == "owner/gated" else "RepoNotFound"
        elif revision not in ("main", "v1", COMMIT):
            status, error = 404, "RevisionNotFound"
        elif filename not in FILES:
            status, error = 404, "EntryNotFound"
        content = b"" if error else FILES[filename]
        self.send_response(status)
        self.send_header("X-Error-Code", error)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD()[: self.server.cut_at])


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.down, server.cut_at = [], False, None
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["owner/model", "owner/model@v1", f"owner/model@{COMMIT}"])
def test_a_name_is_pinned_to_its_commit_without_fetching_weights(hub, name):
    files = find_model(name)
    assert (files.name, files.revision) == ("owner/model", COMMIT)
    assert not any("safetensors" in request for request in hub.requests)


def test_a_large_download_is_announced_once_and_a_pinned_model_then_needs_no_network(hub, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("captionzoo"), "propagate", True)
    caplog.set_level(logging.INFO, "captionzoo")
    find_model("owner/model").path("model.safetensors")
    hub.requests.clear()
    assert dict(find_model("owner/model", COMMIT).tensors())["big"].sum() == 3_000_000
    assert hub.requests == []
    assert caplog.text.count("owner/model (12 MB)") == 1


def test_an_unreachable_hub_is_explained_unless_the_file_is_here(hub):
    find_model("owner/model")
    hub.down = True
    files = find_model("owner/model")
    assert files.json("config.json") == {"model_type": "vit"}
    with pytest.raises(UserError, match="Cannot reach"):
        files.path("model.safetensors")
    with pytest.raises(UserError, match="Cannot reach"):
        find_model("owner/other")


def test_a_download_that_is_cut_off_leaves_nothing_and_succeeds_the_next_time(hub, tmp_path):
    files = find_model("owner/model")
    hub.cut_at = 1000
    with pytest.raises(UserError, match=r"model\.safetensors of owner/model did not finish"):
        files.path("model.safetensors")
    assert not [*tmp_path.rglob("*.safetensors"), *tmp_path.rglob("*.incomplete")]
    hub.cut_at = None
    assert dict(files.tensors())["big"].sum() == 3_000_000


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("owner/modle", "Check the spelling"),
        ("not a/hub/name", "Check the spelling"),
        ("owner/model@v9", 'no revision "v9"'),
        ("owner/gated", "Accept its terms"),
        ("./no/such/folder", "not a folder"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(UserError, match=message):
        find_model(name)


def test_a_file_that_the_hub_lacks_is_named():
    with pytest.raises(UserError, match=r"has no tokenizer\.json"):
        find_model("owner/model").path("tokenizer.json")


def test_a_folder_named_like_a_pinned_model_does_not_replace_it(tmp_path, monkeypatch):
    (tmp_path / "owner" / "model").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert find_model("owner/model", COMMIT).json("config.json") == {"model_type": "vit"}


def test_pickled_weights_are_not_read(tiny_model):
    folder = tiny_model("vit")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        dict(find_model(str(folder)).tensors())


@pytest.mark.parametrize("filename", FILES)
def test_a_truncated_file_is_named(tiny_model, filename):
    path = tiny_model("vit") / filename
    path.write_bytes(path.read_bytes()[:-9])
    files = find_model(str(path.parent))
    with pytest.raises(UserError, match=f"{filename} is damaged"):
        files.json("config.json")
        dict(files.tensors())


def test_only_weights_under_the_prefix_are_read_even_in_bfloat16(tmp_path):
    save_file({"text.a": np.zeros(2), "vision.a": np.ones(2, ml_dtypes.bfloat16)}, tmp_path / "model.safetensors")
    [(name, tensor)] = find_model(str(tmp_path)).tensors("vision.")
    assert (name, tensor.tolist()) == ("a", [1, 1])
