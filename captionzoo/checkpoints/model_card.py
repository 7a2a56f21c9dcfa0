"""A run's README.md, in the form that the Hugging Face hub shows as a model card."""

import json
import re
import zlib
from pathlib import Path

from captionzoo import __version__
from captionzoo.checkpoints.local_paths import without_paths
from captionzoo.checkpoints.pinned import hub_models
from captionzoo.checkpoints.schemas import Description, Progress
from captionzoo.storage import replacing
from captionzoo.zoo.registry import architecture

CARD = "README.md"
# For each task, the hub's name for it and a command that uses a run.
USES = {
    "caption": ("image-to-text", "caption photo.jpg --run RUN"),
    "emotion": ("text-classification", 'emotion "A sentence" --run RUN'),
    "meme": ("text-generation", 'meme "A sentence" --out meme.png --run RUN'),
    "post": ("text-generation", 'post --about "A line" --voice notice --run RUN'),
}
_SIGNATURE = "\n<!-- Written by captionzoo, which leaves this file alone once it has been edited: {:08x} -->\n"


def write_card(folder: Path, description: Description, progress: Progress) -> None:
    """Describes the best weights so far, unless the card that is there is not as we left it."""
    path = folder / CARD
    card = _signed(_card(without_paths(description), progress).encode())
    if path.is_symlink() or (path.exists() and ((old := path.read_bytes()) == card or not _is_unedited(old))):
        return
    with replacing(path) as scratch:
        scratch.write_bytes(card)


def _signed(text: bytes) -> bytes:
    return text + _SIGNATURE.format(zlib.crc32(text)).encode()


def _is_unedited(card: bytes) -> bool:
    return card == _signed(card[: -len(_SIGNATURE.format(0))])


def _card(description: Description, progress: Progress) -> str:
    entry = architecture(description.model)
    pipeline, command = USES.get(entry.task, (None, "evaluate RUN --data SOURCE"))
    bases = hub_models(description.preprocessing)
    metadata = {"library_name": "captionzoo", "pipeline_tag": pipeline, "base_model": bases, "tags": ["keras"]}
    best = next((each for each in progress.history if each["step"] == progress.best_step), {})
    figures = [f"| {name.replace('_', ' ')} | {best[name]:.4g} |" for name in best if name.startswith("validation")]
    settings = json.dumps(description.config | description.options | description.training, indent=1)
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", settings)))
    lines = [
        "---",
        *(f"{name}: {json.dumps(value)}" for name, value in metadata.items() if value),
        "---\n",
        f"# {description.model}\n",
        f"A model for the {entry.task} task ({entry.summary.rstrip('.')}), trained with captionzoo {__version__}.\n",
        "`RUN` is this folder, or `hf://OWNER/NAME` once it is on the hub:\n",
        f"```\ncaptionzoo {command}{'' if entry.is_built_in else ' --plugin FILE_OR_MODULE'}\n```\n",
        "## Training\n",
        "| best weights | |\n|---|---|",
        f"| step | {progress.best_step:,} |",
        *figures,
        f"\n{fence}json\n{settings}\n{fence}\n",
        "## Data and terms\n",
        "Not stated. The vocabulary and the weights can reveal what the model was trained on.",
    ]
    return "\n".join(lines) + "\n"
