"""The pretrained models that the default jobs need, which the Hugging Face client keeps in its own cache."""

from pathlib import Path

from huggingface_hub import constants, try_to_load_from_cache
from huggingface_hub.file_download import repo_folder_name

from captionzoo.checkpoints.run_folder import Run
from captionzoo.errors import unknown_name
from captionzoo.inference.captioner import DEFAULT_RUN
from captionzoo.pretrained.hub import WEIGHTS_FILE, ModelFiles, find_model

FOR_PICTURES = ["preprocessor_config.json"]
FOR_TEXT = ["tokenizer.json"]
# For each job, its bundled runs, with the small files that their pretrained models need.
RUNS = {
    "caption": {DEFAULT_RUN: FOR_PICTURES + FOR_TEXT, "bundled": FOR_PICTURES},
    "meme": {"bundled-emotion": FOR_TEXT},
    "post": {DEFAULT_RUN: FOR_PICTURES + FOR_TEXT},
}
JOBS = tuple(RUNS)


def download(*jobs: str) -> list[ModelFiles]:
    """Fetches the default models of "caption", "meme" or "post", or of all three, for use without a network."""
    models = []
    for name, small_files in default_models(*jobs).items():
        models.append(find_model(name))
        for filename in (*small_files, WEIGHTS_FILE):
            models[-1].path(filename)
    return models


def default_models(*jobs: str) -> dict[str, list[str]]:
    """Each as owner/model@revision, with the files that it needs beside config.json and its weights."""
    models: dict[str, list[str]] = {}
    for job in jobs or JOBS:
        if job not in JOBS:
            raise unknown_name("job", job, JOBS)
        if job == "post":
            from captionzoo.inference import entailment
            from captionzoo.posts import writers

            models |= dict.fromkeys([*writers.default_models(), entailment.DEFAULT], FOR_TEXT)
        for name, small_files in RUNS[job].items():
            if model := Run.find(name).pretrained_part:
                models[f"{model.name}@{model.revision}"] = small_files
    return models


def needs_download(run: Run) -> bool:
    """Whether the weights of the run's pretrained model are still to be fetched."""
    model = run.pretrained_part
    if model is None or Path(model.name).is_absolute():
        return False
    return not isinstance(try_to_load_from_cache(model.name, WEIGHTS_FILE, revision=model.revision), str)


def arrived_bytes(name: str) -> int | None:
    """How much of a model's download is here; None unless one is under way."""
    blobs = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=name, repo_type="model"), "blobs")
    try:
        parts = [path.stat() for path in blobs.glob("*.incomplete")]
    except FileNotFoundError:  # it has just finished
        return None
    return max(parts, key=lambda part: part.st_mtime).st_size if parts else None
