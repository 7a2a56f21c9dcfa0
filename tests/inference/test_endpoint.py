import base64
import io
import json
import os
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from captionzoo.cli.main import main
from captionzoo.errors import UserError
from captionzoo.inference.endpoint import REASONING_TOKENS, Endpoint, EndpointError, NoUsableReply, api_key
from captionzoo.interruption import Cancelled, cancelled_by

HELLO = [{"role": "user", "content": "Say hello."}]
KEY = "test-key-123"
SILENCE = "silence"
TRICKLE = "trickle"


def reply(*texts, ending="stop", **message):
    return 200, {"choices": [{"message": {"content": text} | message, "finish_reason": ending} for text in texts]}, {}


def failure(status, message="No.", **headers):
    return status, {"error": {"message": message}}, {name.replace("_", "-"): value for name, value in headers.items()}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "key": self.headers["Authorization"]} | body)
        answers = self.server.answers
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if answer == SILENCE:
            self.rfile.read()
            self.server.requests.append("hung up")
            return
        status, content, headers = (200, "", {}) if answer == TRICKLE else answer
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())
            while answer == TRICKLE:
                self.wfile.write(b" ")
                time.sleep(0.02)

    def log_message(self, *_):
        pass


@pytest.fixture
def clean_environment(monkeypatch):
    for name in ("CAPTIONZOO_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def serve(clean_environment):
    """Gives an endpoint whose server answers in turn, and the list of its requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()

        def start(*answers, path="/v1", timeout=30):
            server.answers, server.requests = list(answers), []
            url = f"http://127.0.0.1:{server.server_port}{path}"
            return Endpoint(url, "small", timeout=timeout, backoff=0), server.requests

        yield start
        server.shutdown()


@pytest.mark.parametrize("path", ["", "/v1/", "/v1/chat/completions"])
def test_a_request_has_the_usual_form_and_the_key(serve, monkeypatch, path):
    monkeypatch.setenv("CAPTIONZOO_API_KEY", KEY + "\n")
    endpoint, requests = serve(reply(" Hi ", "<think>Hm.</think> Hello"), path=path)
    assert endpoint.chat(HELLO, count=2, max_tokens=9) == ["Hi", "Hello"]
    sampling = {"temperature": 0.7, "top_p": 0.95, "n": 2, "seed": 0, "max_tokens": 9}
    assert requests == [
        {"path": "/v1/chat/completions", "key": f"Bearer {KEY}", "model": "small", "messages": HELLO} | sampling
    ]


@pytest.mark.parametrize("first", [[], [failure(400)], [failure(500, "Only one completion choice is allowed")]])
def test_a_server_that_ignores_or_refuses_n_is_asked_again_with_other_seeds(serve, first):
    endpoint, requests = serve(*first, reply("a"), reply("b"), reply("c"))
    assert endpoint.chat(HELLO, count=3) == ["a", "b", "c"]
    assert len({request["seed"] for request in requests}) == 3
    assert not first or ["n" in request for request in requests] == [True, False, False, False]


def test_replies_that_have_come_survive_a_later_failure(serve, caplog):
    endpoint, _ = serve(reply("a"), failure(404))
    assert endpoint.chat(HELLO, count=3) == ["a"]
    assert "answered 404" in caplog.text


@pytest.mark.parametrize(
    "thinking",
    [
        reply("", ending="length"),
        reply("<think>The user wants", ending="length"),
        reply("H", ending="length", reasoning_content="The user wants a greeting."),
    ],
)
def test_a_model_that_reasons_gets_room_for_it_from_then_on(serve, thinking):
    endpoint, requests = serve(thinking, reply("Hi"))
    assert endpoint.chat(HELLO, max_tokens=9) == endpoint.chat(HELLO, max_tokens=9) == ["Hi"]
    assert [request["max_tokens"] - 9 for request in requests] == [0, REASONING_TOKENS, REASONING_TOKENS]


def test_a_refused_parameter_is_not_sent_again(serve):
    endpoint, requests = serve(failure(400, "Unsupported parameter: 'max_tokens'."), reply("a"))
    assert endpoint.chat(HELLO, max_tokens=9) == endpoint.chat(HELLO, max_tokens=9) == ["a"]
    assert [request.get("max_completion_tokens") for request in requests] == [None, 9, 9]


@pytest.mark.parametrize(
    ("answer", "warning"),
    [
        (reply("Half a", ending="length"), "cut a reply off"),
        (reply(None, refusal="I won't."), "refused to write this: I won't"),
        (reply("", ending="content_filter"), "refused"),
        (failure(400, "content_filter"), "refused"),
        (reply("Half a", ending="error"), "failed in the middle"),
        (reply(" "), "empty"),
        (reply(), "empty"),
    ],
)
def test_an_unusable_reply_is_named_and_left_out(serve, caplog, answer, warning):
    endpoint, _ = serve(answer, reply("Hi"))
    with pytest.raises(NoUsableReply, match=warning):
        endpoint.chat(HELLO)
    if answer[0] == 200:
        endpoint, _ = serve(answer, reply("Hi"))
        assert endpoint.chat(HELLO, count=2) == ["Hi"]
        assert warning in caplog.text


@pytest.mark.parametrize("answer", [SILENCE, failure(429, Retry_After="50")])
def test_cancelling_ends_a_wait_at_once_and_hangs_up(serve, answer):
    endpoint, requests = serve(answer)
    cancel = threading.Event()

    def cancel_once_asked():
        while not requests:
            time.sleep(0.01)
        cancel.set()

    threading.Thread(target=cancel_once_asked).start()
    start = time.monotonic()
    with cancelled_by(cancel), pytest.raises(Cancelled):
        endpoint.chat(HELLO)
    while answer == SILENCE and "hung up" not in requests and time.monotonic() - start < 20:
        time.sleep(0.01)
    assert time.monotonic() - start < 20


def test_a_busy_server_is_given_the_time_that_it_asks_for(serve, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr("captionzoo.inference.endpoint.anyio.sleep", sleep)
    endpoint, _ = serve(failure(429, Retry_After="7"), failure(503, Retry_After="soon"), reply("Hi"))
    assert endpoint.chat(HELLO) == ["Hi"]
    assert [seconds for seconds in waits if seconds] == [7]


@pytest.mark.parametrize(
    ("answer", "message", "tries"),
    [
        (failure(500), "answered 500", 4),
        (failure(429, Retry_After="3600"), "wait of 3600 s", 1),
        (failure(401, f"Wrong key {KEY}."), "Wrong key .key.*CAPTIONZOO_API_KEY", 1),
        (failure(404), "Check --model", 1),
        (failure(307, Location="/elsewhere"), "Redirects are not followed", 1),
        ((200, "<html>", {}), "not answer with a chat completion", 1),
        ((502, "<html><h1>Oh no</h1>", {}), "answered 502: Bad Gateway.$", 4),
        ((200, " " * 11_000_000, {}), "over 10 MB", 1),
        (SILENCE, "did not finish its reply in 1 s", 1),
        (TRICKLE, "did not finish its reply in 1 s", 1),
    ],
)
def test_a_failure_ends_in_one_message_without_the_key(serve, monkeypatch, caplog, answer, message, tries):
    monkeypatch.setenv("CAPTIONZOO_API_KEY", KEY)
    caplog.set_level("DEBUG")
    endpoint, requests = serve(answer, timeout=1 if answer in (SILENCE, TRICKLE) else 30)
    with pytest.raises(EndpointError, match=message) as caught:
        endpoint.chat(HELLO)
    assert len([request for request in requests if request != "hung up"]) == tries
    assert KEY not in str(caught.value) + caplog.text


def test_a_server_without_tls_or_one_that_has_stopped_is_named(serve):
    endpoint, _ = serve(reply("Hi"))
    with pytest.raises(EndpointError, match="https:// against http://"):
        Endpoint(endpoint.name.replace("http", "https"), "small", backoff=0).chat(HELLO)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(EndpointError, match="cannot be reached"):
            Endpoint(f"http://127.0.0.1:{deaf.getsockname()[1]}", "small", backoff=0).chat(HELLO)


def test_openais_key_is_only_for_openai_or_its_named_base(clean_environment, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert api_key("https://api.openai.com/v1") == KEY
    assert api_key("https://api.openai.com.example.com/v1") == api_key("http://localhost:8080/v1") == ""
    monkeypatch.setenv("OPENAI_BASE_URL", "https://example.com/v1")
    assert (api_key("https://example.com/v1"), api_key("https://api.openai.com/v1")) == (KEY, "")


@pytest.mark.parametrize(
    ("url", "message"),
    [("http://example.com/v1", "unencrypted"), ("https://me:pw@example.com", "no name"), ("localhost:80", "such as")],
)
def test_an_unsafe_or_partial_address_is_refused(monkeypatch, url, message):
    monkeypatch.setenv("CAPTIONZOO_API_KEY", KEY)
    with pytest.raises(UserError, match=message):
        api_key(url)


@pytest.mark.skipif("CAPTIONZOO_TEST_ENDPOINT" not in os.environ, reason="CAPTIONZOO_TEST_ENDPOINT names no server")
def test_a_real_server_gives_several_replies_and_its_cut_off_ones_are_left_out():
    endpoint = Endpoint(os.environ["CAPTIONZOO_TEST_ENDPOINT"], os.environ.get("CAPTIONZOO_TEST_MODEL", "default"))
    assert len(endpoint.chat(HELLO, count=6, max_tokens=120)) > 3
    with pytest.raises(NoUsableReply, match="cut a reply off"):
        endpoint.chat([{"role": "user", "content": "Tell a long story."}], max_tokens=2)


def test_caption_sends_an_endpoint_the_question_and_nothing_of_the_file_but_pixels(serve, tmp_path, capsys):
    endpoint, requests = serve(reply('"A red wall. It is plain."'))
    Image.new("RGB", (2000, 1000), "red").save(tmp_path / "home.jpg", comment="at 12 Elm Road")
    words = ["caption", str(tmp_path / "home.jpg"), "--endpoint", endpoint.name, "--model", "small"]
    assert main([*words, "--prefix", "ohwx,"]) == main([*words, "--prompt", "Which colour?"]) == 0
    assert capsys.readouterr().out == 'ohwx, A red wall.\n"A red wall. It is plain."\n'
    question, picture = requests[1]["messages"][0]["content"]
    sent = base64.b64decode(picture["image_url"]["url"].partition(",")[2])
    assert (question["text"], Image.open(io.BytesIO(sent)).size) == ("Which colour?", (768, 384))
    assert b"Elm Road" not in sent
    assert main([*words, "-n", "3"]) == 2
