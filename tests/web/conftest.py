import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import pytest

from captionzoo.memes.maker import MemeMaker
from captionzoo.posts.maker import PostMaker
from captionzoo.web.server import Server
from captionzoo.web.studio import Studio

DRAFTS = [
    "Good news, friends: our autumn blend is back.",
    "The autumn blend is back, so pull up a chair and stay a while.",
    "Did you miss it too? Come in from the cold, the autumn blend is back!",
]


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.asked.set()
        self.server.may_answer.wait(30)
        choices = [{"message": {"content": text}, "finish_reason": "stop"} for text in DRAFTS * 4]
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": choices}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def endpoint():
    """A chat server that always writes the same drafts. Clear `may_answer` to make it slow."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Completions) as server:
        server.url, server.status = f"http://127.0.0.1:{server.server_port}/v1", 200
        server.asked, server.may_answer = threading.Event(), threading.Event()
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def classifier():
    """The bundled one would download its encoder."""
    angry = SimpleNamespace(label="anger", scores={"anger": 1.0})
    return SimpleNamespace(classify=lambda texts: [angry])


@pytest.fixture(scope="session")
def studio(scenes_run, endpoint, classifier):
    memes = MemeMaker()
    memes.classifier = classifier
    posts = PostMaker(endpoint=endpoint.url, model="mock", describer=lambda pixels: "A cup of coffee on a table.")
    return Studio([scenes_run], memes, posts)


@pytest.fixture(scope="session")
def site(studio):
    server = Server(studio)
    with server.running():
        yield server.url


@pytest.fixture
def client(site):
    with httpx2.Client(base_url=site, timeout=120, trust_env=False) as client:
        yield client


@pytest.fixture(scope="session")
def photo(scenes):
    return scenes / "test-0000.png"
