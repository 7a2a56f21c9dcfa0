"""What is kept on disk only to save time, and how to clear it."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from huggingface_hub import constants, scan_cache_dir

from captionzoo.downloads import default_models
from captionzoo.errors import unknown_name
from captionzoo.runtime import program_cache
from captionzoo.storage import cache_folder

MODELS = "models"
_HEX = "[0-9a-f]"
# CAPTIONZOO_CACHE may name a folder that holds the user's files too, so only names of our own making are touched.
COMPUTED = {
    "prepared": _HEX * 24,
    "rows": _HEX * 24,
    "features": f"v*-{_HEX * 32}.sqlite*",
    "sentence-vectors": f"{_HEX * 64}.npz",
    "descriptions": f"{_HEX * 64}.txt",
    program_cache.FOLDER: program_cache.ENTRIES,
}
KINDS = (*COMPUTED, MODELS)


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    path: Path
    bytes: int
    clear: Callable[[], None]


def entries(*kinds: str) -> Iterator[Entry]:
    for kind in dict.fromkeys(kinds or KINDS):
        if kind not in KINDS:
            raise unknown_name("kind of cache", kind, KINDS)
        yield from _models() if kind == MODELS else _computed(kind)


def _computed(kind: str) -> Iterator[Entry]:
    folder = cache_folder() / kind
    if members := list(folder.glob(COMPUTED[kind])):
        files = [path for member in members for path in (member, *member.rglob("*")) if path.is_file()]
        yield Entry(kind, kind, folder, sum(path.stat().st_size for path in files), partial(_remove, members))


def _remove(paths: list[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _models() -> Iterator[Entry]:
    """Other programs share the hub's cache, so only the default models' own revisions count."""
    if not Path(constants.HF_HUB_CACHE).is_dir():
        return
    hub = scan_cache_dir(constants.HF_HUB_CACHE)
    on_disk = {f"{repo.repo_id}@{each.commit_hash}": (repo, each) for repo in hub.repos for each in repo.revisions}
    for name in default_models():
        if found := on_disk.get(name):
            repository, revision = found
            removal = hub.delete_revisions(revision.commit_hash)
            yield Entry(MODELS, repository.repo_id, repository.repo_path, revision.size_on_disk, removal.execute)
