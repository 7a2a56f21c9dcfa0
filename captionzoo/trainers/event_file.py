"""Writes TensorBoard's events. TensorBoard's own writers import TensorFlow, which a run on JAX does without."""

import textwrap
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.metadata import create_summary_metadata
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from captionzoo.storage import explaining_full_disk


class EventFile:
    """A new file in `folder`. Each event is on disk as soon as it is written."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"
        self._append(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def scalars(self, step: int, scalars: dict[str, float]) -> None:
        """A point on each of these curves."""
        self._summary(step, [Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()])

    def text(self, step: int, name: str, lines: list[str]) -> None:
        """Indented, because TensorBoard reads text as Markdown and users' words must stay text."""
        tensor = make_tensor_proto(textwrap.indent("\n".join(lines), "    ").encode(errors="replace"))
        self._summary(step, [Summary.Value(tag=name, tensor=tensor, metadata=create_summary_metadata(None, None))])

    def _summary(self, step: int, values: list[Summary.Value]) -> None:
        self._append(Event(wall_time=time.time(), step=step, summary=Summary(value=values)))

    def _append(self, event: Event) -> None:
        with explaining_full_disk(self._path.parent):
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                RecordWriter(file).write(event.SerializeToString())
