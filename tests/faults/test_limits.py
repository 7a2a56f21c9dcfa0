"""Input past each limit in docs/faults.md is refused quickly, in a process whose memory is capped."""

import io
import json
import os
import shutil
import subprocess
import sys
import zlib

import openpyxl
import pytest
from PIL import Image

from captionzoo.memes.template_folders import BUNDLED

SECONDS = 5  # of the CPU's, once TensorFlow has loaded
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
import contextlib, io, json, sys, time
from captionzoo.cli import common, main
common.import_tensorflow_quietly()

def upload(route, file, size):
    import http.client
    from captionzoo import MemeMaker, PostMaker
    from captionzoo.web.server import Server, Studio
    server = Server(Studio([], MemeMaker(), PostMaker()))
    with server.running(), contextlib.closing(http.client.HTTPConnection(server.url.split("/")[2])) as client:
        body = open(file, "rb").read(1000)
        headers = {"Content-Length": int(size) or len(body), "Content-Type": "application/json"}
        client.request("POST", route, body, headers)
        answer = client.getresponse()
        print(answer.read())
    return int(answer.status == 413)

for words in json.load(sys.stdin):
    began = time.process_time()
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(said):
        status = upload(*words[1:]) if words[0] == "upload" else main.main(words)
    print(json.dumps([status, said.getvalue(), time.process_time() - began]), flush=True)
"""

TRAIN = "train text-cnn --out out --preset tiny --data"
MEME = "meme --exact --emotion joy --out out.gif"
POST = "post --voice sincerity"
REFUSALS = {
    "caption huge.png": "120 megapixels",
    "caption speck.png": "4 pixels",
    "export bundled --out out --beams 257": "256",
    "prepare long-caption --out out1": "too_long",
    "prepare long-sidecar --out out2": "too_long",
    "prepare long-caption --out out --picture-size 1025": "1024",
    f"{TRAIN} huge.csv": "over 1 GB",
    f"{TRAIN} huge.xlsx": "over 1 GB",
    f"{TRAIN} stray.xlsx": "Cell limit",
    f"{TRAIN} labels.csv": "limit is 500",
    f"{TRAIN} labels.csv --set width=16385": "limit is 16,384",
    "train perceiver --data long-caption --out out --set decoder_layers=129": "limit is 128",
    "train perceiver --data long-caption --out out --set picture_size=2048": "limit is 1,024",
    "train perceiver --data long-caption --out out --set max_tokens=4097": "limit is 4,096",
    "train perceiver --data long-caption --out out --views 257": "limit is 256",
    "train perceiver --data long-caption --out out --devices 65": "at most 64",
    "train gru-attention --data long-pair.csv --out out": "2,000",
    "emotion hello --run huge-run": "100 MB",
    "emotion hello --run wide-run": "which is larger",
    "emotion {words_100001}": "100,000",
    f"{MEME} {{words_2001}}": "2,000",
    f"{MEME} --sentences lines.txt": "10,000",
    f"{MEME} hello -n 65": "64",
    f"{MEME} hello --templates many-frames --animated": "Trim it to 300",
    f"{MEME} hello --templates large-frames --animated": "Trim it to 28",
    f"{MEME} hello --templates long-config": "64,000 bytes",
    f"{MEME} hello --templates many-boxes": "20 boxes",
    f"{POST} --about {{words_5001}}": "5,000",
    f"{POST} --about hello -n 11": "1 to 10",
    f"{POST} --about hello --brand huge.csv": "100 kB",
    f"{POST} huge.png": "120 megapixels",
    f"{POST} --batch huge.csv": "50 MB",
    f"{POST} --batch briefs.csv": "10,000",
    "upload /api/caption huge.csv 5000000000": "32 MB",
    "upload /api/post/length huge.csv 100001": "0.1 MB",
    "upload /api/caption huge.png 0": "65 megapixels",
}


def hollow(path, size):
    """Takes no room on disk."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)


def write_inputs(folder, run):
    def template(name, config="name: Any"):
        (folder / name).mkdir()
        (folder / name / "config.yml").write_text(config)
        return shutil.copy(BUNDLED / "cool" / "default.jpg", folder / name)

    for name in ("huge.csv", "huge.xlsx", "huge-run/run.json", "long-sidecar/a.txt"):
        hollow(folder / name, 5 * 10**9)
    (folder / "long-caption").mkdir()
    (folder / "long-caption/a.txt").write_text("a" * 10_001)
    for name in ("long-caption", "long-sidecar"):
        Image.new("RGB", (8, 8)).save(folder / name / "a.png")
    Image.new("RGB", (3, 3)).save(folder / "speck.png")
    speck = (folder / "speck.png").read_bytes()
    header = b"IHDR" + (60_000).to_bytes(4) * 2 + speck[24:29]
    (folder / "huge.png").write_bytes(speck[:12] + header + zlib.crc32(header).to_bytes(4) + speck[33:])

    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "text"
    workbook.save(folder / "stray.xlsx")
    (folder / "labels.csv").write_text("text,label\n" + "".join(f"row {n},label {n}\n" for n in range(700)))
    (folder / "long-pair.csv").write_text(f"sentence,meme,emotion\n{'a' * 2001},b,joy\n")
    (folder / "lines.txt").write_text("a line\n" * 10_001)
    (folder / "briefs.csv").write_text("about\n" + "a line\n" * 10_001)

    shutil.copytree(run, folder / "wide-run")
    stored = json.loads((run / "run.json").read_text())
    stored["config"] |= {"width": 16_000, "filters": 16_000}
    (folder / "wide-run/run.json").write_text(json.dumps(stored))

    template("long-config", "#" * 64_001)
    template("many-boxes", "text:\n" + "- {}\n" * 21)
    for name, count, side in (("many-frames", 301, 8), ("large-frames", 30, 5000)):
        template(name)
        frames, encoded = [Image.new("L", (8, 8), number % 2 * 255) for number in range(count)], io.BytesIO()
        frames[0].save(encoded, "GIF", save_all=True, append_images=frames[1:])
        gif = encoded.getvalue()
        (folder / name / "default.gif").write_bytes(gif[:6] + side.to_bytes(2, "little") * 2 + gif[10:])


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
@pytest.mark.slow
def test_input_past_each_limit_is_refused_in_seconds_within_4_gb(unbroken, tmp_path):
    write_inputs(tmp_path, unbroken)
    fillers = {f"words_{count}": "a" * count for count in (2001, 5001, 100_001)}
    lines = json.dumps([line.format(**fillers).split() for line in REFUSALS])
    options = {"cwd": tmp_path, "env": os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}, "timeout": 300}
    done = subprocess.run([sys.executable, "-c", CAPPED], input=lines, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    outcomes = zip(REFUSALS.items(), map(json.loads, done.stdout.splitlines()), strict=True)
    missed = [
        f"{line}: status {status} after {seconds:.1f} s: {said}"
        for (line, cause), (status, said, seconds) in outcomes
        if not (status in (1, 2) and cause in said and seconds < SECONDS)
    ]
    assert not missed, "\n".join(missed)
