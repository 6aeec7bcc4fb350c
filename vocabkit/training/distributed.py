"""Communication between the processes of a run, other than gradients.

It uses gloo on every device, so it never waits for a GPU and detects a dead rank immediately.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import torch
from torch import distributed

from vocabkit.errors import VocabkitError

_MAX_HEARTBEAT_SECONDS = 5


class _Message(msgspec.Struct):
    """A broadcast from rank 0. With neither `result` nor `error`, it is a heartbeat."""

    result: bytes | None = None
    error: str | None = None


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank among the processes of a run. The defaults describe a single process.

    Attributes:
        rank: The zero-based index of this process.
        world_size: The number of processes.
        timeout_seconds: How long a collective waits for an unresponsive rank.
        group: A gloo process group of all ranks.
    """

    rank: int = 0
    world_size: int = 1
    timeout_seconds: float = 1800
    group: Any = None

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def all_reduce(self, values: Sequence[float]) -> list[float]:
        """Return the elementwise sum of `values` over all ranks, in float64."""
        if self.world_size == 1:
            return list(values)
        total = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(total, group=self.group)
        return total.tolist()

    def run_on_main_process[Result](self, function: Callable[[], Result], result_type: Any = None) -> Result:
        """Call `function` on rank 0 with no timeout, and return its result on every rank.

        Args:
            function: The work of rank 0. Its result must be serializable as JSON.
            result_type: The type as which the other ranks decode the result.

        Raises:
            VocabkitError: On the other ranks, if `function` raised `VocabkitError` or `OSError`.
        """
        if self.world_size == 1:
            return function()
        if not self.is_main_process:
            received: Result = msgspec.json.decode(self._receive_result(), type=result_type)
            return received
        try:
            with self._send_heartbeats():
                result = function()
        except (VocabkitError, OSError) as error:
            self._broadcast_message(_Message(error=str(error)))
            raise
        self._broadcast_message(_Message(result=msgspec.json.encode(result)))
        return result

    def _receive_result(self) -> bytes:
        while True:
            message = self._broadcast_message(_Message())
            if message.error is not None:
                raise VocabkitError(f"rank 0 stopped: {message.error}")
            if message.result is not None:
                return message.result

    @contextmanager
    def _send_heartbeats(self) -> Iterator[None]:
        """Keep the other ranks from timing out during the block."""
        finished = threading.Event()

        def send_until_finished() -> None:
            with suppress(RuntimeError):  # a rank died, which the next broadcast also detects
                while not finished.wait(min(_MAX_HEARTBEAT_SECONDS, self.timeout_seconds / 10)):
                    self._broadcast_message(_Message())

        thread = threading.Thread(target=send_until_finished)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()

    def _broadcast_message(self, message: _Message) -> _Message:
        """Return the `message` of rank 0 on every rank."""
        buffer = bytearray(msgspec.msgpack.encode(message))
        length = torch.tensor([len(buffer)])
        distributed.broadcast(length, 0, group=self.group)
        if not self.is_main_process:
            buffer = bytearray(int(length))
        distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0, group=self.group)
        return msgspec.msgpack.decode(buffer, type=_Message)


SINGLE_PROCESS = DistributedContext()
