"""Each kind of work has a thread of its own, so that a long post holds up no caption."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, TypeVar

from captionzoo.interruption import cancelled_by

Item = TypeVar("Item")
Result = TypeVar("Result")


class Lane:
    """Takes work in turn. Cancelling `run` drops work that waits, and stops running work at its next check."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = ThreadPoolExecutor(threads)
        # The work is kept here and not in the executor's queue, so that a cancelled upload is freed at once.
        self._waiting: dict[threading.Event, tuple[str | None, Callable[[], Any]]] = {}

    async def run(self, work: Callable[..., Result], *arguments: Any, ticket: str | None = None) -> Result:
        """The work's result. `ticket` is the client's own name for it, to ask for its place by."""
        cancellation = threading.Event()
        self._waiting[cancellation] = (ticket, partial(work, *arguments))
        try:
            return await asyncio.wrap_future(self._threads.submit(self._serve, cancellation))
        finally:
            cancellation.set()
            self._waiting.pop(cancellation, None)

    def places(self) -> list[dict[str, Any]]:
        """Where each piece of waiting work that has a ticket stands."""
        tickets = [ticket for ticket, _ in list(self._waiting.values())]
        numbered = enumerate(tickets, start=1)
        return [{"ticket": ticket, "place": place, "count": len(tickets)} for place, ticket in numbered if ticket]

    def _serve(self, cancellation: threading.Event) -> Any:
        _, work = self._waiting.pop(cancellation)
        with cancelled_by(cancellation):
            return work()


class Lanes:
    """The server's lanes."""

    def __init__(self) -> None:
        self.pictures = Lane(threads=2)
        self.large_pictures = Lane()  # decoding one takes hundreds of megabytes
        self.looks = Lane()
        self.posts = Lane()
        self.memes = Lane()
        self.drawings = Lane()  # an edit is drawn at once, also while a model loads

    def places(self) -> list[dict[str, Any]]:
        """Where each piece of waiting work that has a ticket stands in its lane."""
        return [place for lane in vars(self).values() for place in lane.places()]


class Batcher(Generic[Item, Result]):
    """What arrives while one batch is at work makes the next, so a lone request never waits for company."""

    def __init__(self, work: Callable[..., list[Result]], size: int) -> None:
        self._work = work
        self._size = size
        self._waiting: dict[Future[Result], tuple[Item, dict[str, Any]]] = {}
        self._thread = ThreadPoolExecutor(1)

    def submit(self, item: Item, **options: Any) -> Future[Result]:
        """Only items with the same options share a batch. One that is cancelled while it waits joins none."""
        answer: Future[Result] = Future()
        self._waiting[answer] = (item, options)
        answer.add_done_callback(self._waiting.pop)
        self._thread.submit(self._run_batch)
        return answer

    def _run_batch(self) -> None:
        waiting = self._waiting.copy()
        if not waiting:  # an earlier call took this one's item along
            return
        _, options = next(iter(waiting.values()))
        alike = [(answer, item) for answer, (item, its_options) in waiting.items() if its_options == options]
        batch = {answer: item for answer, item in alike[: self._size] if answer.set_running_or_notify_cancel()}
        try:
            results = self._work(list(batch.values()), **options) if batch else []
        except Exception as error:
            for answer in batch:
                answer.set_exception(error)
        else:
            for answer, result in zip(batch, results, strict=True):
                answer.set_result(result)
