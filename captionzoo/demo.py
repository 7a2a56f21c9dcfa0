"""The whole job with no download: draw scenes, train a Perceiver from scratch, caption scenes it never saw."""

import logging
from pathlib import Path
from typing import Any

from captionzoo.captions.task import caption_split
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.shapes import write_scenes
from captionzoo.errors import UserError
from captionzoo.evaluation.sheets import INK, WRONG, contact_sheet
from captionzoo.storage import write_versioned
from captionzoo.training import train

log = logging.getLogger(__name__)

SCENES = {"train": 4000, "validation": 200, "test": 300}
STEPS = 800
SETTINGS = {"width": 64, "augment": 0.3, "word_dropout": 0, "buckets": 1, "patience": 0}
SHOWN = 24


def demo(out: Path, steps: int = STEPS, scenes: dict[str, int] = SCENES) -> dict[str, Any]:
    marker = out / "captionzoo-demo.json"
    if out.exists() and not marker.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} is not empty and is not from an earlier demo. Pass another --out.")
    out.mkdir(parents=True, exist_ok=True)
    write_versioned(marker, "demo", 1, {})
    table = out / "scenes" / "captions.csv"
    if not table.exists():
        log.info("Drawing %s scenes into %s.", f"{sum(scenes.values()):,}", table.parent)
        write_scenes(table.parent, scenes)
    train("perceiver", table, out / "run", steps=steps, settings=SETTINGS)

    unseen = caption_split(Run(out / "run"), table, "test")
    right = [caption in wanted for caption, wanted in zip(unseen.captions, unseen.references, strict=True)]
    pictures = unseen.data.pixels(unseen.pictures[:SHOWN])
    colours = (INK if exact else WRONG for exact in right)
    contact_sheet(list(zip(pictures, unseen.captions, colours, strict=False))).save(out / "contact-sheet.png")
    return {"exactly_right": sum(right), "scenes": len(right), "sheet": str(out / "contact-sheet.png")}
