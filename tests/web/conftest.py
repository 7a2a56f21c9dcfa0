import json
import select
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import pytest

from captionzoo.memes.maker import MemeMaker
from captionzoo.posts.maker import PostMaker
from captionzoo.posts.shortlist import no_faults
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
        self.server.asked.release()
        while not self.server.may_answer.is_set():
            if select.select([self.connection], [], [], 0.02)[0]:
                self.server.hung_up.release()
                return
        choices = [{"message": {"content": text}, "finish_reason": self.server.ending} for text in DRAFTS * 4]
        self.send_response(self.server.status)
        self.send_header("Retry-After", 0)
        self.end_headers()
        answer = json.dumps({"choices": choices}) if self.server.status == 200 else "<html><h1>Error</h1></html>"
        self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def endpoint():
    """A chat server that always writes the same drafts."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Completions) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.status = 200
        server.ending = "stop"
        server.asked = threading.Semaphore(0)
        server.may_answer = threading.Event()
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def hanging(endpoint):
    """Makes the endpoint silent until `may_answer` is set. `asked` and `hung_up` count what its clients do."""
    endpoint.asked = threading.Semaphore(0)
    endpoint.hung_up = threading.Semaphore(0)
    endpoint.may_answer.clear()
    yield
    endpoint.may_answer.set()


@pytest.fixture(scope="session")
def eventually():
    def wait_for(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait_for


@pytest.fixture(scope="session")
def classifier():
    """The bundled one would download its encoder."""
    angry = SimpleNamespace(label="anger", scores={"anger": 1.0})
    return SimpleNamespace(classify=lambda texts: [angry])


@pytest.fixture(scope="session")
def studio(scenes_run, endpoint, classifier):
    memes = MemeMaker()
    memes.classifier = classifier
    posts = PostMaker(
        endpoint=endpoint.url, model="mock", describer=lambda pixels: "A cup of coffee on a table.", meaning=no_faults
    )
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
