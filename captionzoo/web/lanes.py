"""Each kind of work has a thread of its own, so that a long post holds up no caption."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from starlette.requests import ClientDisconnect, Request

Item = TypeVar("Item")
Result = TypeVar("Result")


class Lane:
    """Takes requests in turn, and passes over one whose client has left."""

    def __init__(self, threads: int = 1) -> None:
        self._turn, self._threads = asyncio.Semaphore(threads), ThreadPoolExecutor(threads)

    async def run(self, request: Request, work: Callable[..., Result], *arguments: Any) -> Result:
        async with self._turn:
            if await request.is_disconnected():
                raise ClientDisconnect
            return await asyncio.wrap_future(self._threads.submit(work, *arguments))


class Lanes:
    def __init__(self) -> None:
        self.pictures = Lane(threads=2)  # few, since decoding a large one takes hundreds of megabytes
        self.looks, self.posts, self.memes = Lane(), Lane(), Lane()


class Batcher(Generic[Item, Result]):
    """What arrives while one batch is at work makes the next, so a lone request never waits for company."""

    def __init__(self, work: Callable[[list[Item]], list[Result]], size: int) -> None:
        self._work, self._size = work, size
        self._waiting: deque[tuple[Item, Future[Result]]] = deque()
        self._thread = ThreadPoolExecutor(1)

    def submit(self, item: Item) -> Future[Result]:
        answer: Future[Result] = Future()
        answer.set_running_or_notify_cancel()  # from here on nobody can cancel it
        self._waiting.append((item, answer))
        self._thread.submit(self._run_batch)
        return answer

    def _run_batch(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
        if not batch:  # an earlier call took this one's item along
            return
        try:
            results = self._work([item for item, _ in batch])
        except Exception as error:
            for _, answer in batch:
                answer.set_exception(error)
        else:
            for (_, answer), result in zip(batch, results, strict=True):
                answer.set_result(result)
