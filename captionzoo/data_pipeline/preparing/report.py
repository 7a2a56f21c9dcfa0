"""One self-contained page on what `prepare` kept and dropped."""

import base64
import io
import sqlite3
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from captionzoo.data_pipeline.prepared import PICTURES_PER_SHARD, Split, mapped_shard
from captionzoo.data_pipeline.preparing.ledger import storable
from captionzoo.data_pipeline.preparing.writing import KEPT
from captionzoo.data_pipeline.reasons import REASONS
from captionzoo.data_pipeline.vocabulary import Vocabulary

EXAMPLES_PER_REASON = 5
SHEET_PICTURES = 48
MAX_BARS = 60
_SCATTERED = "id * 2654435761 % 4294967296"  # a fixed shuffle, so that examples come from all over the source


def write_report(
    ledger: sqlite3.Connection, folder: Path, source: str, content: dict[str, Any], vocabulary: Vocabulary, size: int
) -> None:
    """Writes report.html into the folder."""
    examples = f"SELECT place, image, original, detail FROM rows WHERE reason = ? ORDER BY {_SCATTERED} LIMIT ?"
    sample = ledger.execute(
        f"SELECT picture, image, caption, side FROM {KEPT} ORDER BY {_SCATTERED} LIMIT ?", (SHEET_PICTURES,)
    )
    lengths = np.concatenate([np.diff(Split(folder, name).token_offsets) for name in content["splits"]])
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    templates.filters["count"] = "{:,}".format
    page = templates.get_template("report.html.jinja").render(
        **content,
        source=source,
        vocabulary=vocabulary,
        reasons=REASONS,
        examples={
            reason: ledger.execute(examples, (reason, EXAMPLES_PER_REASON)).fetchall()
            for reason in content["summary"]["dropped"]
        },
        percentiles=np.percentile(lengths, [0, 50, 95, 100], method="nearest").tolist(),
        bars=np.bincount(lengths.clip(max=MAX_BARS)).tolist(),
        max_bars=MAX_BARS,
        sheet=[(_as_jpeg_address(folder, picture, size), *labels) for picture, *labels in sample],
    )
    (folder / "report.html").write_text(storable(page), encoding="utf-8")


def _as_jpeg_address(folder: Path, picture: int, size: int) -> str:
    shard, row = divmod(picture, PICTURES_PER_SHARD)
    encoded = io.BytesIO()
    Image.fromarray(mapped_shard(folder, shard, size)[row]).save(encoded, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
