"""Pictures through frozen SigLIP-base, from pixels to features, beside transformers in eager and compiled PyTorch."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.contest import Entry, detail
from benchmarks.speed.corpus import photos
from benchmarks.speed.training import PRECISIONS, compare
from captionzoo.data_pipeline.pictures import load_square

MODEL = "google/siglip-base-patch16-224"
PICTURES, PEER_BATCH, SIZE = 16, 8, 224
MAX_ERROR = 0.1  # of the pooled vectors, relative to their length


def run(data: Path, scratch: Path, sides: Sequence[str] = ()) -> None:
    pictures = np.stack([load_square(each.path, SIZE) for each in photos(data, "validation")[:PICTURES]])
    contestants = {"captionzoo": partial(ours, pictures)}
    for precision in PRECISIONS:
        for compiled in (True, False):
            name = f"pytorch-{precision}-{'compiled' if compiled else 'eager'}"
            contestants[name] = partial(theirs, pictures, precision, compiled)
    results = compare("backbone", "pictures", contestants, sides, seconds=0.5)
    if exact := results.get("pytorch-float32-eager"):
        for name, result in results.items():
            error = float(np.linalg.norm(result.answer - exact.answer) / np.linalg.norm(exact.answer))
            detail(work="backbone", row=name, relative_error=error)
            if not error < MAX_ERROR:
                raise SystemExit(f"{name} does not do the same work as transformers in float32.")


def ours(pictures: np.ndarray) -> Entry:
    from captionzoo.pretrained.backbones import backbone_program, resolve_backbone

    program = backbone_program(resolve_backbone(MODEL))
    return Entry(lambda: len(program(pictures)), lambda: program(pictures)[:, 0], warm_up_calls=0)


def theirs(pictures: np.ndarray, precision: str, compiled: bool) -> Entry:
    import torch
    import transformers

    model = transformers.SiglipVisionModel.from_pretrained(MODEL, dtype=getattr(torch, precision)).eval()
    if compiled:
        torch._inductor.config.freezing = True  # which lays out the kernels once, as we do
        model.compile()

    @torch.no_grad()
    def features() -> np.ndarray:
        scaled = (torch.tensor(pictures).permute(0, 3, 1, 2) / 127.5 - 1).to(model.dtype)
        return torch.cat([model(batch).pooler_output for batch in scaled.split(PEER_BATCH)]).float().numpy()

    return Entry(lambda: len(features()), features, warm_up_calls=0)
