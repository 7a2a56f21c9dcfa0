"""The API, over real connections to a real server."""

import base64
import io
import json
import logging
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx2
import pytest
from PIL import ExifTags, Image

from captionzoo.cli.main import main
from captionzoo.errors import UserError
from captionzoo.inference.captioner import Captioner
from captionzoo.interruption import cancelled_by, check_cancelled
from captionzoo.posts.maker import PostMaker
from captionzoo.posts.profile import Profile
from captionzoo.web import guard, routes, uploads
from captionzoo.web.lanes import Batcher
from captionzoo.web.limits import MAX_UPLOAD_BYTES, QUEUES
from captionzoo.web.progress import Progress
from captionzoo.web.server import STATIC, Server
from captionzoo.web.studio import Model, ModelError, Studio

BRIEF = {"about": "Our autumn blend is back", "voice": "sincerity", "hashtags": ["coffee"]}
TOKEN = "sixteen-characters-or-more"


def png(size):
    encoded = io.BytesIO()
    Image.new("1", size).save(encoded, "PNG")
    return encoded.getvalue()


def zip_of(*names):
    return {"rows": [{"image": name, "caption": "A cat."} for name in names], "format": "zip"}


def begin_upload(client, path, length):
    """Sends a request's headers and none of its body."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=10)
    connection.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode())
    return connection


def test_concurrent_clients_get_their_own_captions_and_a_bad_upload_spoils_none(client, studio, scenes):
    files = [path.read_bytes() for path in sorted(scenes.glob("test-*.png"))]
    captioner = studio.find_run(None).captioner()
    expected = [captioner.candidates([upload])[0][0] for upload in files]
    assert len({round(best.score, 4) for best in expected}) > 8
    with ThreadPoolExecutor(17) as pool:
        bad, *answers = pool.map(lambda upload: client.post("/api/caption", content=upload), [b"<html>", *files])
    assert bad.status_code == 400
    for answer, best in zip(answers, expected, strict=True):
        assert answer.json()["candidates"][0] == {"caption": best.text, "score": pytest.approx(best.score, abs=1e-5)}


def test_what_arrives_during_a_batch_makes_the_next_and_a_failure_ends_only_its_own():
    sizes, started, go_on = [], threading.Event(), threading.Event()

    def invert(numbers):
        started.set()
        go_on.wait(10)
        sizes.append(len(numbers))
        return [1 / number for number in numbers]

    batcher = Batcher(invert, size=4)
    failing = batcher.submit(0)
    started.wait(10)
    answers = [batcher.submit(number) for number in range(1, 7)]
    go_on.set()
    assert [answer.result(10) for answer in answers] == [1 / number for number in range(1, 7)]
    assert sizes == [1, 4, 2]
    assert isinstance(failing.exception(), ZeroDivisionError)


def test_a_batch_holds_one_kind_of_options_and_nothing_that_was_cancelled():
    batches = []
    go_on = threading.Event()

    def note(items, **options):
        go_on.wait(10)
        batches.append((items, options))
        return items

    batcher = Batcher(note, size=4)
    batcher.submit(0, detail="first")
    answers = [batcher.submit(number, detail=["long", "short"][number % 2]) for number in range(1, 6)]
    assert answers.pop(2).cancel()
    go_on.set()
    assert [answer.result(10) for answer in answers] == [1, 2, 4, 5]
    assert batches[1:] == [([1, 5], {"detail": "short"}), ([2, 4], {"detail": "long"})]


def test_a_slow_post_holds_up_no_caption_and_shows_in_the_status(client, endpoint, hanging, photo):
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(client.post, "/api/post", json=BRIEF)
        try:
            assert endpoint.asked.acquire(timeout=30)
            assert client.post("/api/caption", content=photo.read_bytes()).status_code == 200
            assert client.get("/api/status").json()["tasks"] == [{"job": "post", "doing": "Writing", "download": None}]
            assert not writing.done()
        finally:
            endpoint.may_answer.set()
    assert [post["caption"].count("#coffee") for post in writing.result().json()["posts"]] == [1, 1, 1]


def test_a_failing_endpoint_is_not_blamed_on_the_request(client, endpoint, monkeypatch):
    monkeypatch.setattr(endpoint, "status", 404)
    answer = client.post("/api/post", json=BRIEF)
    assert answer.status_code == 503 and "--model" in answer.json()["detail"]


def test_runs_of_one_name_are_told_apart_and_a_describer_shares_its_runs_model(scenes_run, tmp_path):
    namesake = str(shutil.copytree(scenes_run, tmp_path / scenes_run.name))
    studio = Studio([scenes_run, namesake], posts=PostMaker(describer=namesake))
    assert list(studio.runs) == ["perceiver", "perceiver (2)", "bundled-smolvlm", "bundled"]
    assert studio.posts.describer.__self__ is studio.runs["perceiver (2)"]
    plain = Studio()
    assert plain.posts.describer.__self__ is plain.find_run(None) is plain.runs["bundled-smolvlm"]


def test_a_model_loads_once_and_is_tried_again_after_a_failure():
    outcomes = iter([None, "loaded"])

    def load():
        time.sleep(0.05)
        if outcome := next(outcomes):
            return outcome
        raise UserError("No connection.")

    model = Model(Progress(), "post", "the writer", load)
    with pytest.raises(ModelError, match="No connection"):
        model()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: model(), range(4))) == ["loaded"] * 4


def test_cancelling_a_request_does_not_throw_away_the_model_that_it_loads():
    left = threading.Event()
    left.set()
    with cancelled_by(left):
        assert Model(Progress(), "post", "the writer", lambda: check_cancelled() or "loaded")() == "loaded"


def test_the_status_tells_of_a_conversion(scenes_run, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONZOO_CACHE", str(tmp_path))
    progress = Progress()
    with progress.listening(), progress.task("caption", "Loading"):
        Captioner.load(scenes_run).caption(png((9, 9)))
        assert progress.summaries()[0]["doing"] == "Loading, which takes longer the first time"


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("caption", b"", 400, "empty"),
        ("caption", __file__.encode(), 400, "not a picture"),
        ("caption", png((64, 64))[:50], 400, "damaged"),
        ("caption", png((9000, 9000)), 413, "65 megapixels"),
        ("preview", png((15000, 15000)), 413, "65 megapixels"),
        ("caption?run=../perceiver", png((9, 9)), 400, 'Did you mean "perceiver"'),
        ("caption?detail=long", png((9, 9)), 400, "one kind of caption"),
        ("caption?detail=lnog", png((9, 9)), 400, 'Did you mean "long"'),
        ("looks?candidate=3", png((9, 9)), 400, "candidates 0 to"),
        ("post", BRIEF | {"picture": base64.b64encode(png((9000, 9000))).decode()}, 413, "65 megapixels"),
        ("post", BRIEF | {"picture": "photo.jpg"}, 400, "not a picture"),
        ("post", BRIEF | {"brand": "brand.toml"}, 422, "brand"),
        ("post", BRIEF | {"voice": "sincerety"}, 400, 'Did you mean "sincerity"'),
        ("post", BRIEF | {"about": "\ud83d"}, 422, "about"),
        ("post", BRIEF | {"n": 99}, 422, "n: "),
        ("post", b"{", 422, "JSON object"),
        ("meme", {"text": " "}, 400, "empty"),
        ("post/length", {"text": "a" * 200_000}, 413, "at most 0.1 MB"),
        ("post/check", BRIEF | {"platform": "threads", "hashtags": ["a, b"]}, 400, "Threads takes 1"),
        ("meme", {"text": "hello", "picture": "photo.jpg"}, 400, "not a picture"),
        ("meme/draw", {"caption": "hello"}, 400, "a template or a picture"),
        ("caption/file", zip_of("../a.jpg"), 400, "cannot be a file's name"),
        ("caption/file", zip_of("C:\\a.jpg"), 400, "cannot be a file's name"),
        ("caption/file", zip_of("/a.jpg"), 400, "cannot be a file's name"),
        ("caption/file", zip_of("a.jpg", "A.JPG"), 400, "would share"),
        ("meme/draw", {"caption": "hello", "template": "../party"}, 400, "Unknown template"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(client, path, body, status, message):
    content = body if isinstance(body, bytes) else json.dumps(body)
    answer = client.post(f"/api/{path}", content=content, headers={"Content-Type": "application/json"})
    assert (answer.status_code, message in answer.json()["detail"]) == (status, True), answer.text
    assert len(answer.content) < 1000


def test_a_caption_takes_a_prefix_and_a_suffix(client, photo):
    plain, wrapped = (
        client.post(f"/api/caption{query}", content=photo.read_bytes()).json()["caption"]
        for query in ("", "?prefix=ohwx,&suffix=film")
    )
    assert wrapped == f"ohwx, {plain} film"


def test_a_preview_is_upright_and_small_and_has_no_metadata(client):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Artist: "secret"})
    upload = io.BytesIO()
    Image.new("RGB", (400, 200)).save(upload, "JPEG", exif=exif, comment="secret", xmp=b"secret")
    preview = client.post("/api/preview?side=100", content=upload.getvalue()).content
    assert Image.open(io.BytesIO(preview)).size == (50, 100)
    assert b"secret" not in preview


def test_a_form_is_told_how_to_send_its_picture(client):
    assert "--data-binary" in client.post("/api/caption", files={"file": png((9, 9))}).json()["detail"]


def test_a_large_upload_is_refused_before_it_is_sent_and_also_without_a_stated_length(client):
    with begin_upload(client, "/api/caption", MAX_UPLOAD_BYTES + 1) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert client.post("/api/caption", content=iter([bytes(10**6)] * 33)).status_code == 413
    assert client.post("/api/post/length", content=iter([bytes(200_000)])).status_code == 413


def test_a_full_queue_refuses_at_once_and_frees_the_places_of_clients_that_left(client, photo, caplog, eventually):
    with ExitStack() as opened:
        for _ in range(QUEUES["/api/looks"]):
            opened.enter_context(begin_upload(client, "/api/looks", 100))
        eventually(lambda: client.post("/api/looks").status_code == 429)
        assert client.post("/api/looks").headers["Retry-After"] == "1"
        assert client.post("/api/preview", content=photo.read_bytes()).status_code == 200
    eventually(lambda: client.post("/api/looks").status_code == 400)
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


def test_uploads_that_stall_or_trickle_are_timed_out_and_free_their_places(client, monkeypatch):
    monkeypatch.setattr(guard, "STALL_SECONDS", 0.3)
    with ExitStack() as opened:
        stalled = [opened.enter_context(begin_upload(client, "/api/post", 1000)) for _ in range(QUEUES["/api/post"])]
        while not select.select(stalled[:1], [], [], 0.05)[0]:
            stalled[0].send(b" ")
        assert [connection.recv(12) for connection in stalled] == [b"HTTP/1.1 408"] * len(stalled)
        assert client.post("/api/post", json=BRIEF).status_code == 200


def test_large_pictures_are_decoded_one_at_a_time(client, monkeypatch):
    at_work = []
    counts = []

    def counting(*arguments, real=routes.load_reduced):
        at_work.append(1)
        time.sleep(0.05)
        counts.append(len(at_work))
        at_work.pop()
        return real(*arguments)

    monkeypatch.setattr(routes, "load_reduced", counting)
    monkeypatch.setattr(uploads, "LARGE_PIXELS", 99)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: client.post("/api/preview", content=png((10, 10))).status_code, range(4))
    assert (list(answers), counts) == ([200] * 4, [1] * 4)


def test_no_upload_or_result_is_written_to_a_file(client, photo):
    picture = base64.b64encode(photo.read_bytes()).decode()
    asks = [
        partial(client.post, "/api/preview", content=photo.read_bytes()),
        partial(client.post, "/api/caption", content=photo.read_bytes()),
        partial(client.post, "/api/caption/file", json=zip_of("a.jpg")),
        partial(client.post, "/api/post", json=BRIEF | {"picture": picture}),
        partial(client.post, "/api/meme", json={"text": "The bus is late", "picture": picture}),
        partial(client.post, "/api/meme/draw", json={"caption": ["a", "b"], "picture": picture, "format": "gif"}),
    ]
    for ask in asks:
        ask().raise_for_status()  # a model's first use fills its cache
    written = []
    watching = [True]  # an audit hook cannot be removed

    def note_writing(event, details):
        if watching and event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR):
            written.append(details[0])

    sys.addaudithook(note_writing)
    statuses = {ask().status_code for ask in asks}
    watching.clear()
    assert (statuses, written) == ({200}, [])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost.example.com"}, 403),
        ({"Host": "example.com", "Origin": "http://example.com"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_loopback_names_and_the_pages_own_origin_are_answered(client, headers, status):
    assert client.get("/api/settings", headers=headers).status_code == status


def test_a_token_guards_the_api_and_a_brand_sets_its_defaults():
    brand = Profile(traits=("dry",), platform="x", limits={"x": {"limit": 25_000}})
    server = Server(Studio(brand=brand), token=TOKEN)
    with server.running(), httpx2.Client(base_url=server.url, trust_env=False) as client:
        assert client.get("/").status_code == 200
        for wrong in ({}, {"Authorization": "Bearer no"}, {"Authorization": "Bearer é".encode()}):
            assert client.get("/api/settings", headers=wrong).status_code == 401
        client.headers.update({"Authorization": f"Bearer {TOKEN}", "Host": "studio.example.com"})
        settings = client.get("/api/settings").json()
        assert (settings["voices"][0]["traits"], settings["platforms"][0]["key"]) == (["dry"], "x")
        counted = client.post("/api/post/length", json={"text": "👩‍🚀 https://example.com/a"}).json()
        assert (counted["length"], counted["limit"]) == (2 + 1 + 23, 25_000)


@pytest.mark.parametrize(
    ("words", "token", "message"),
    [
        (["--host", "0.0.0.0"], "", "needs a token"),
        (["--host", ""], "", "needs a token"),
        ([], "short", "too weak"),
        (["--port", "{port}"], "", "another --port"),
        (["--port", "70000"], "", "another --port"),
        (["--run", "nowhere"], "", "is not a run"),
    ],
)
def test_serve_refuses_to_start_wrongly(client, words, token, message, monkeypatch, capsys):
    monkeypatch.setenv("CAPTIONZOO_TOKEN", token)
    assert main(["serve", *(word.format(port=client.base_url.port) for word in words)])
    assert message in capsys.readouterr().err


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_serve_starts_quietly_and_stops_at_once_on_ctrl_c(tmp_path):
    line = [sys.executable, "-m", "captionzoo", "serve", "--port", "0", "--json"]
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=offline) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            answer = httpx2.post(f"{url}api/caption", content=png((9, 9)), timeout=60, trust_env=False)
            server.send_signal(signal.SIGINT)
            assert server.wait(20) == 0
        finally:
            server.kill()
        assert answer.status_code == 503 and "Cannot reach" in answer.json()["detail"]
        assert server.stderr.read().removeprefix("Ready. Ctrl-C stops the server.\n") == "Stopped.\n"


def test_every_route_is_described_and_limited_and_the_page_names_no_other_site(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {path for path, methods in paths.items() if "post" in methods} <= set(QUEUES) <= set(paths)
    assert all(method["description"] for methods in paths.values() for method in methods.values())
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]
    for file in STATIC.iterdir():
        assert not re.search(r"https?://(?!www\.w3\.org)\w|innerHTML", file.read_text("utf-8")), file
