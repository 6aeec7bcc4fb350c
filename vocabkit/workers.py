"""Runs jobs in worker processes, with a bounded queue."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from itertools import chain, islice

from vocabkit.errors import VocabkitError

_PARENT_POLL_SECONDS = 0.1


def count_available_cores() -> int:
    """Return the number of cores that this process may use, which a scheduler may restrict."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def run_jobs[Job, Result](
    function: Callable[[Job], Result], jobs: Iterable[Job], workers: int
) -> Iterator[Result]:
    """Yield `function(job)` for each of `jobs`, in order.

    A single job, or `workers=1`, runs in this process. Otherwise `function` must be picklable, and sees none
    of this process's module state.
    """
    jobs = iter(jobs)
    first_jobs = list(islice(jobs, 2))
    if workers == 1 or len(first_jobs) < 2:
        yield from map(function, chain(first_jobs, jobs))
        return
    # loky starts fresh interpreters. Unlike `fork`, that is safe beside the threads of torch and tokenizers;
    # unlike `spawn`, it does not run the user's script again, which therefore needs no `__main__` guard.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_initialize_worker, initargs=(os.getpid(),))
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(first_jobs, jobs):
            pending.append(pool.submit(function, job))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise VocabkitError(
            "a worker was killed, perhaps for memory; run again with fewer --workers"
        ) from None
    finally:
        for future in pending:
            future.cancel()
        pool.shutdown()


def _initialize_worker(parent_pid: int) -> None:
    """Leave SIGINT to the parent, and exit if it is killed, so that no orphan writes to its output."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
