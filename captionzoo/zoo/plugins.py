"""Imports the code that registers models from outside the package. Nothing in a run folder ever names such code."""

import importlib
import importlib.util
import logging
import sys
from functools import cache
from pathlib import Path

from captionzoo.errors import UsageError

log = logging.getLogger(__name__)

ENTRY_POINTS = "captionzoo.models"

loaded: list[str] = []  # what another process must load, to know the same models


def load_plugin(name: str) -> None:
    """Imports a Python file, or a module by its name."""
    if name.endswith(".py") or Path(name).name != name:
        name = str(Path(name).expanduser().resolve())
        if name not in loaded:
            _import_file(Path(name))
    else:
        try:
            importlib.import_module(name)
        except (ModuleNotFoundError, ValueError, TypeError) as error:
            if not f"{name}.".startswith(f"{getattr(error, 'name', None)}.") and all(name.split(".")):
                raise  # the plugin's own fault, whose traceback its author needs
            raise UsageError(f'--plugin "{name}" is no installed module. For a file, give its path with .py.') from None
    if name not in loaded:
        loaded.append(name)


def _import_file(path: Path) -> None:
    # A name of its own, so that a file called model.py or keras.py hides no other module.
    spec = importlib.util.spec_from_file_location(f"captionzoo_plugin_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise UsageError(f"--plugin {path} is not a Python file.")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


@cache
def load_installed_plugins() -> None:
    """Those that installed packages list under the entry-point group."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:  # one broken package must not hide the other models
            log.warning("The plugin %s could not be loaded: %r", entry.value, error)
