"""Private temporary directories that do not outlive their process, since they may hold patients' notes."""

import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_LOCK_FILE = ".lock"
# Created only once the lock is held, so that a directory that is being set up never looks stale.
_DATA_DIRECTORY = "data"


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield an empty directory that only this user can read, and remove it on exit or SIGTERM.

    After SIGKILL, the next call of this function or of `remove_stale_directories` removes it.
    """
    from filelock import FileLock  # slow to import

    remove_stale_directories()
    root = Path(tempfile.mkdtemp(prefix=_get_prefix()))
    with _remove_on_sigterm(root), ExitStack() as stack:
        stack.callback(shutil.rmtree, root, ignore_errors=True)
        stack.enter_context(FileLock(root / _LOCK_FILE, thread_local=False))
        (root / _DATA_DIRECTORY).mkdir()
        yield root / _DATA_DIRECTORY


def remove_stale_directories() -> None:
    """Remove this user's directories from `create_temporary_directory` that no process has locked."""
    with suppress(OSError):  # no usable temporary directory
        for root in Path(tempfile.gettempdir()).glob(f"{_get_prefix()}*"):
            with suppress(OSError):  # including filelock.Timeout: the directory is in use
                _remove_if_unlocked(root)


def _remove_if_unlocked(root: Path) -> None:
    from filelock import FileLock

    is_owned = sys.platform == "win32" or root.lstat().st_uid == os.getuid()
    if is_owned and not root.is_symlink() and (root / _DATA_DIRECTORY).is_dir():
        with FileLock(root / _LOCK_FILE, blocking=False):
            shutil.rmtree(root / _DATA_DIRECTORY)
        shutil.rmtree(root)


def _get_prefix() -> str:
    """Include the host name, because a shared file system may not propagate locks between hosts."""
    return f"vocabkit-{socket.gethostname()}-tmp-"


@contextmanager
def _remove_on_sigterm(root: Path) -> Iterator[None]:
    """On SIGTERM, unwind the block, remove `root`, and then terminate as the default action would.

    Unwinding first stops the worker processes that write to `root`. A handler that the program has installed,
    or installs inside the block, takes precedence.
    """
    if threading.current_thread() is not threading.main_thread():
        # Only the main thread can install a handler. loky's tracker process removes `root` if this one dies.
        with ExitStack() as stack:
            with suppress(RuntimeError):  # loky cannot be imported once the main thread has exited
                from loky.backend import resource_tracker

                resource_tracker.register(str(root), "folder")
                stack.callback(resource_tracker.unregister, str(root), "folder")
            yield
        return
    if signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    is_terminating = False

    def handle_sigterm(signal_number: int, _frame: object) -> None:
        nonlocal is_terminating
        if not is_terminating:  # a repeated signal must not interrupt the removal
            is_terminating = True
            raise SystemExit(128 + signal_number)

    signal.signal(signal.SIGTERM, handle_sigterm)
    try:
        yield
    finally:
        if is_terminating:  # the signal may have interrupted the removal of this or a nested directory
            remove_stale_directories()
        if signal.getsignal(signal.SIGTERM) is handle_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if is_terminating:
            signal.raise_signal(signal.SIGTERM)
