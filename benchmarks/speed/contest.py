"""Times contestants side by side. Each has a process of its own, so no library's threads or flags touch another's."""

import json
import os
import pkgutil
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TextIO

import psutil

ROUNDS = 5
RESULTS_VARIABLE = "BENCH_RESULTS"  # names a file that gets every line too
REST_SECONDS = 0.05  # lets the last contestant's threads stop spinning


@dataclass(frozen=True)
class Entry:
    work: Callable[[], float]  # does it once, and returns how many items it did
    answer: Callable[[], Any] = lambda: None  # what must agree with the other contestants
    warm_up_calls: int = 2  # after the first: enough to meet every shape


@dataclass(frozen=True)
class Result:
    rates: list[float]  # items a second, for each turn
    set_up_seconds: float  # imports and loading
    first_call_seconds: float
    warm_up_seconds: float
    set_up_megabytes: float
    peak_megabytes: float
    answer: Any

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


def contest(work: str, unit: str, contestants: Mapping[str, Callable[[], Entry]], seconds: float) -> dict[str, Result]:
    """The contestants take turns of at least `seconds`. Each is a module's function, or a `partial` of one."""
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for name in contestants}
        starts = {name: pools[name].submit(_enter, contestants[name]).result() for name in pools}
        turns = [{name: pool.submit(_turn, seconds).result() for name, pool in pools.items()} for _ in range(ROUNDS)]
        results = {
            name: Result([turn[name] for turn in turns], *starts[name], *pool.submit(_leave).result())
            for name, pool in pools.items()
        }
    for name, result in results.items():
        times = {key: value for key, value in vars(result).items() if key not in ("rates", "answer")}
        spread = [min(result.rates), max(result.rates)]
        detail(work=work, row=name, unit=f"{unit}/s", median=result.rate, range=spread, **times)
    return results


def late(name: str, *arguments: Any, **options: Any) -> Callable[[], Any]:
    """A call of "module:function" in this package. Only the process that makes it imports that module."""
    return partial(_call, name, arguments, options)


def wanted(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns or ["*"])


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def ratio(work: str, against: str, ours: Result, theirs: Iterable[Result]) -> None:
    """Against the peer's fastest setting."""
    report(work, against, ours.rate / max(each.rate for each in theirs))


def report(work: str, against: str, times: float) -> None:
    _write({"work": work, "against": against, "ratio": round(times, 2)}, sys.stdout)


def detail(**facts: Any) -> None:
    """Everything but the ratios goes to standard error."""
    rounded = json.loads(json.dumps(facts), parse_float=lambda text: float(f"{float(text):.4g}"))
    _write(rounded, sys.stderr)


def _write(line: dict[str, Any], stream: TextIO) -> None:
    print(json.dumps(line), file=stream, flush=True)
    with Path(os.environ.get(RESULTS_VARIABLE, os.devnull)).open("a") as results:
        print(json.dumps(line), file=results)


def _call(name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{name}")(*arguments, **options)


_entry: Entry  # in a contestant's process


def _enter(set_up: Callable[[], Entry]) -> tuple[float, float, float, float]:
    global _entry
    began = time.perf_counter()
    _entry = set_up()
    ready, megabytes = time.perf_counter(), psutil.Process().memory_info().rss / 2**20
    _entry.work()
    called = time.perf_counter()
    for _ in range(_entry.warm_up_calls):
        _entry.work()
    return ready - began, called - ready, time.perf_counter() - called, megabytes


def _turn(seconds: float) -> float:
    time.sleep(REST_SECONDS)
    began, items = time.perf_counter(), 0.0
    while (spent := time.perf_counter() - began) < seconds:
        items += _entry.work()
    return items / spent


def _leave() -> tuple[float, Any]:
    return peak_megabytes(), _entry.answer()
