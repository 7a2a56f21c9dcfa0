"""`meme --endpoint`, against a server of the test's own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo.cli.main import main
from captionzoo.inference import entailment
from captionzoo.memes.forms import split_caption
from captionzoo.memes.jokes import _caption_in

SENTENCE = "My bus is 20 minutes late"


@pytest.fixture
def meme(tmp_path, capsys, monkeypatch):
    """Runs the command with a model that gives these replies; returns its result and what the model was sent."""

    def relations(pairs):  # the real model is a download
        return [entailment.Relation(0, 0, 1) if "early" in text else entailment.Relation(1, 0, 0) for text, _ in pairs]

    monkeypatch.setattr(entailment, "default_entailment_model", lambda: SimpleNamespace(relations=relations))

    def run(replies, *options, sentence=SENTENCE):
        requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                texts = (replies * 32)[: requests[-1].get("n", 1)]
                choices = [{"message": {"content": text}, "finish_reason": "stop"} for text in texts]
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"choices": choices}).encode())

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            words = ["--endpoint", f"http://127.0.0.1:{server.server_port}/v1", "--model", "m", "--emotion", "anger"]
            status = main(["meme", sentence, *words, "--out", str(tmp_path / "meme.jpg"), "--json", *options])
            server.shutdown()
        assert status == 0
        return json.loads(capsys.readouterr().out), requests

    return run


def test_only_jokes_that_keep_to_the_sentence_are_drawn_and_each_once(meme):
    replies = [
        "bus is early | miracles happen",
        "bus is 90 minutes late | I live here now",
        "bus is late | feels good man",
        "when the pizza is cold | sad noises",
        "late bus | I'm taking up bagpipes",
        "late bus | the driver passed away",
        SENTENCE,
        '"Top: bus is 20 minutes late\nBottom: I live here now."',
        "Bus is 20 minutes late | I live here now!",
        "bus | y u no come",
    ]
    made, requests = meme(replies, "-n", "9")
    assert [each["form"] for each in made["candidates"]] == ["plain", "y-u-no"]
    assert made["lines"] == ["bus is 20 minutes late", "I live here now"] and "2 of" in made["note"]
    assert requests[0]["messages"][-1]["content"] == f"Mood: anger\nSentence: {SENTENCE}"


def test_without_a_usable_joke_the_sentence_itself_is_drawn_and_the_note_says_so(meme):
    made, _ = meme(["bus is early | miracles happen"])
    assert made["last_resort"] and made["lines"][0] == SENTENCE and "None of" in made["note"]


def test_a_form_is_asked_for_and_held_to(meme):
    made, requests = meme(["late bus | I live here now", "bus | y u no come"], "--form", "y-u-no")
    assert made["caption"] == "bus | y u no come" and "y u no" in requests[0]["messages"][-1]["content"]


def test_grave_news_is_sent_nowhere(meme):
    made, requests = meme(["a | b"], sentence="My grandma passed away last night")
    assert made["template"] == "sober" and not requests


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["|", " | ", "\n", '"', "Top:", "bus ", ".", "**", "\u2028", "this is fine"])))
def test_any_reply_gives_two_lines_or_nothing(parts):
    lines = split_caption(_caption_in("".join(parts)))
    assert lines == [""] or (len(lines) == 2 and all(lines))
