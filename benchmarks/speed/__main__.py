"""Times captionzoo beside its peers. Ratios go to standard output and the figures behind them to standard error.

    python -m benchmarks.speed FLICKR8K [GROUP...]

Each group's module says what it measures. The machine should be idle.
"""

import argparse
import importlib
import inspect
import os
import platform
import sys
import traceback
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

import cpuinfo

from benchmarks.speed import contest
from benchmarks.speed.contest import RESULTS_VARIABLE, detail
from captionzoo.data_pipeline.workers import usable_cores

GROUPS = (
    "training",
    "beam",
    "backbone",
    "techniques",
    "text_models",
    "describer",
    "posts",
    "start",
    "sweep",
    "growth",
    "time_to_quality",
)
HEADLINE = ("training", "beam")
LIBRARIES = ("captionzoo", "tensorflow", "keras", "ai-edge-litert", "torch", "transformers", "ctranslate2")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="Flickr8k's folder, as it comes or prepared")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} (default: all)")
    parser.add_argument("--headline", action="store_true", help="only the Perceiver's training and beam search")
    parser.add_argument("--emotion", type=Path, help="labelled sentences (default: `emotion` beside Flickr8k)")
    parser.add_argument("--only", nargs="+", default=[], metavar="PATTERN", help="works to run, such as 'bilstm-*'")
    parser.add_argument("--sides", nargs="+", default=[], metavar="PATTERN", help="contestants, such as captionzoo")
    parser.add_argument("--rounds", type=int, default=contest.ROUNDS, help="turns for each contestant")
    parser.add_argument("--minutes", type=float, default=10, help="the peer's budget in time_to_quality")
    parser.add_argument("--results", type=Path, help="a file to add every line to")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {min(unknown)}")
    options.data = options.data.resolve()
    options.emotion = (options.emotion or options.data.parent / "emotion").resolve()
    contest.ROUNDS = options.rounds
    if options.results:
        os.environ[RESULTS_VARIABLE] = str(options.results.resolve())

    versions = {each.name: each.version for each in distributions() if each.name in LIBRARIES}
    detail(cpu=cpuinfo.get_cpu_info()["brand_raw"], cores=usable_cores(), python=platform.python_version(), **versions)
    finished = [run_group(name, options) for name in options.groups or (HEADLINE if options.headline else GROUPS)]
    return 0 if all(finished) else 1


def run_group(name: str, options: argparse.Namespace) -> bool:
    """A group's `run` takes the options that it names. Its failure does not cost the other groups' figures."""
    run = importlib.import_module(f"{__package__}.{name}").run
    taken = {key: value for key, value in vars(options).items() if key in inspect.signature(run).parameters}
    if absent := [path for path in taken.values() if isinstance(path, Path) and not path.exists()]:
        detail(group=name, skipped=f"There is no {absent[0]}.")
        return options.data.exists()
    try:
        with TemporaryDirectory() as scratch:
            run(scratch=Path(scratch), **taken)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        detail(group=name, failed=str(error))
        return False
    return True


if __name__ == "__main__":
    sys.exit(main())
