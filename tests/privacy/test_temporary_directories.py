"""No copy of the notes stays in the temporary directory after a signal."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import pytest

from vocabkit.corpus import open_corpus
from vocabkit.io.tempdirs import create_temporary_directory, remove_stale_directories

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")]

PROGRAM = """
import signal, sys, threading, time
from vocabkit.corpus import open_corpus

def hold_corpus():
    with open_corpus(["Zorvatha has a fever.", "She went home."]):
        print("ready", flush=True)
        time.sleep(60)
"""


@pytest.fixture(autouse=True)
def system_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@contextmanager
def start_program(statement="hold_corpus()"):
    with subprocess.Popen([sys.executable, "-c", PROGRAM + statement], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def test_sigterm_removes_notes_and_terminates(system_directory):
    with start_program() as process:
        assert list(system_directory.rglob("*.txt.gz")) and list(system_directory.rglob("texts.jsonl"))
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert not os.listdir(system_directory)


def test_sigterm_removes_notes_opened_in_thread(system_directory):
    with start_program("threading.Thread(target=hold_corpus).start(); time.sleep(60)") as process:
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    deadline = time.monotonic() + 30
    while os.listdir(system_directory) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not os.listdir(system_directory)


def test_program_keeps_its_sigterm_handler(system_directory):
    with start_program("signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)); hold_corpus()") as process:
        process.terminate()
        assert process.wait() == 7
    assert not os.listdir(system_directory)


@pytest.mark.parametrize("next_run", ["api", "command"])
def test_next_run_removes_notes_after_sigkill(system_directory, next_run):
    with start_program() as process:
        remove_stale_directories()
        process.kill()
    assert list(system_directory.rglob("*.txt.gz"))
    if next_run == "api":
        with open_corpus(["The fever fell."]):
            pass
    else:
        subprocess.run([sys.executable, "-m", "vocabkit", "--version"], check=True)
    assert not os.listdir(system_directory)


def test_cleanup_skips_locked_and_unrelated_directories(system_directory):
    (system_directory / "vocabkit-runs" / "data").mkdir(parents=True)
    handler = signal.getsignal(signal.SIGTERM)
    with create_temporary_directory() as directory:
        assert directory.parent.stat().st_mode & 0o077 == 0
        remove_stale_directories()
        assert directory.is_dir()
    assert os.listdir(system_directory) == ["vocabkit-runs"]
    assert signal.getsignal(signal.SIGTERM) == handler
