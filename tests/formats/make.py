"""Writes an archive of each stored format as this release stores it: python tests/formats/make.py NEW.zip

An archive is never made again, since later releases must go on opening it. Add one when a format's version rises.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.shapes import write_scenes
from captionzoo.posts.profile import Profile

PLAIN = {"xla": "off", "precision": "float32"}
SENTENCES = "text,label\n" + "".join(f"so glad {n},joy\nso livid {n},anger\n" for n in "abcdefgh")
MEMES = "sentence,meme,emotion\n" + "".join(
    f"the {n} is late,y u no | {n},anger\n" for n in ("bus", "tea", "cat", "dog")
)

archive = Path(sys.argv[1]).absolute()
assert not archive.exists()
with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    write_scenes(Path("scenes"), {"train": 4})
    Path("memes.csv").write_text(MEMES)
    kept = Path("kept")
    (kept / "template").mkdir(parents=True)
    (kept / "sentences.csv").write_text(SENTENCES)
    (kept / "brand.toml").write_text(Profile("sincerity", hashtags=("#Tarts",), limits={"x": {"limit": 200}}).to_toml())
    (kept / "template/config.yml").write_text("name: Plain\nemotions: [joy]\ntext:\n- {anchor_y: 0.5, color: black}\n")
    Image.new("RGB", (8, 8), "white").save(kept / "template/default.png")
    captionzoo.prepare("scenes", kept / "prepared", picture_size=8)

    def train(model: str, data: Path, out: Path, steps: int, **shape: int) -> Run:
        captionzoo.train(model, data, out, preset="tiny", steps=steps, settings=PLAIN | shape)
        shutil.rmtree(out / "logs")
        return Run(out)

    train("text-cnn", kept / "sentences.csv", kept / "emotion", 60, width=4, filters=2, head_units=4)
    train("perceiver", kept / "prepared", Path("caption"), 400, width=8, picture_size=8, patch_size=2).pack(
        kept / "caption"
    )
    train("gru-attention", Path("memes.csv"), Path("meme"), 60, width=8, layers=1).pack(kept / "meme")
    captionzoo.export(kept / "emotion", kept / "export")
    (kept / "export/saved_model.pb").write_bytes(b"")  # TensorFlow's to read, and twice the size of all the rest

    answers = {
        "scores": captionzoo.EmotionClassifier.load(kept / "emotion").classify("so glad")[0].scores,
        "caption": captionzoo.Captioner.load(kept / "caption").caption(kept / "template/default.png"),
        "pixel_sum": int(captionzoo.prepare("scenes", kept / "prepared", picture_size=8).pixels(range(4)).sum()),
    }
    (kept / "answers.json").write_text(json.dumps(answers))
    shutil.make_archive(str(archive.with_suffix("")), "zip", kept)
