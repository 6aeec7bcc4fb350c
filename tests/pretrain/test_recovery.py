"""After a real failure of a real process, the same command must reproduce the uninterrupted run."""

import signal

import pytest

from vocabkit import VocabkitError

pytestmark = pytest.mark.slow

KILLED, TERMINATED = -signal.SIGKILL, 128 + signal.SIGTERM


@pytest.fixture(scope="module")
def uninterrupted(toy, run_ranks, tmp_path_factory):
    """A run with dropout, which must also resume bit for bit."""
    output = tmp_path_factory.mktemp("uninterrupted") / "run"
    assert run_ranks(toy.build_arguments(output))[0] == [0]
    return output


def test_resume_after_kill_at_every_step(toy, run_ranks, uninterrupted, tmp_path):
    for step in range(1, 13):  # step 9 is the first at the longer length
        assert run_ranks(toy.build_arguments(tmp_path), failure=("kill", step))[0] == [KILLED]
    exit_codes, log = run_ranks(toy.build_arguments(tmp_path))
    assert exit_codes == [0]
    assert "continuing from the checkpoint at step 10" in log
    toy.assert_same_run(tmp_path, uninterrupted)


def test_kill_during_write_leaves_no_partial_output(toy, run_ranks, uninterrupted, tmp_path):
    command = toy.build_arguments(tmp_path, keep_checkpoints=1)
    assert run_ranks(command, failure=("kill_while_saving", 4))[0] == [KILLED]
    assert [name for name in toy.list_checkpoints(tmp_path) if name[0] != "."] == ["step-000002"]
    assert run_ranks(command, failure=("kill_while_pruning",))[0] == [KILLED]
    assert run_ranks(command, failure=("kill_while_exporting", 8))[0] == [KILLED]
    assert not (tmp_path / "kept" / "step-000008").exists()
    assert run_ranks(command, failure=("kill_while_exporting", 12))[0] == [KILLED]
    exit_codes, log = run_ranks(command)
    assert exit_codes == [0]
    assert "corrupt" not in log
    assert toy.list_checkpoints(tmp_path) == ["step-000012"]
    assert not list(tmp_path.rglob(".partial*"))
    toy.assert_same_run(tmp_path, uninterrupted)


def test_sigterm_saves_and_exits(toy, run_ranks, tmp_path):
    """The stop falls between two rows of metrics, so the unlogged losses must be restored."""
    complete, stopped = (
        toy.build_arguments(tmp_path / name, "--steps", 60, checkpoint_every=99) for name in "ab"
    )
    assert run_ranks(complete)[0] == [0]
    exit_codes, log = run_ranks(stopped, failure=("sigterm", 7))
    assert exit_codes == [TERMINATED]
    assert "stopped and saved at step 8" in log
    assert run_ranks(stopped)[0] == [0]
    toy.assert_same_run(tmp_path / "b", tmp_path / "a")


@pytest.mark.parametrize("max_file_bytes", [20_000, 1_000], ids=["for a checkpoint", "for metrics"])
def test_full_disk_stops_run_and_preserves_checkpoints(
    toy, run_ranks, uninterrupted, tmp_path, max_file_bytes
):
    exit_codes, log = run_ranks(toy.build_arguments(tmp_path), failure=("full_disk", 5, max_file_bytes))
    assert exit_codes == [1]
    assert f"{tmp_path}: could not be written" in log
    assert toy.list_checkpoints(tmp_path) == ["step-000002", "step-000004"]
    assert run_ranks(toy.build_arguments(tmp_path))[0] == [0]
    toy.assert_same_run(tmp_path, uninterrupted)


CORRUPTIONS = {
    "missing": ("optimizer.safetensors", lambda file: file.unlink()),
    "truncated": ("weights.safetensors", lambda file: file.write_bytes(file.read_bytes()[:-100])),
    "modified": ("optimizer.safetensors", lambda file: file.write_bytes(file.read_bytes()[:-1] + b"\x55")),
    "invalid JSON": ("manifest.json", lambda file: file.write_text("{")),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_checkpoint_is_reported_and_quarantined(toy, run_ranks, uninterrupted, tmp_path, corruption):
    run_ranks(toy.build_arguments(tmp_path), failure=("kill", 7))
    directory, (name, corrupt_file) = tmp_path / "checkpoints" / "step-000006", CORRUPTIONS[corruption]
    corrupt_file(directory / name)
    contents = {file.name: file.read_bytes() for file in directory.iterdir()}
    exit_codes, log = run_ranks(toy.build_arguments(tmp_path))
    assert exit_codes == [0]
    assert any(name in line and "step-000006.damaged" in line for line in log.splitlines())
    assert "continuing from the checkpoint at step 4" in log
    assert {file.name: file.read_bytes() for file in directory.with_suffix(".damaged").iterdir()} == contents
    toy.assert_same_run(tmp_path, uninterrupted)


@pytest.mark.parametrize("ranks", [1, 2])
def test_non_finite_loss_preserves_last_checkpoint(toy, run_ranks, reference, tmp_path, ranks):
    command = toy.build_arguments(tmp_path, dropout=0, zero_stage=0 if ranks == 1 else 2)
    exit_codes, log = run_ranks(command, ranks, failure=("nan_weights", 6), failing_rank=ranks - 1)
    assert exit_codes == [1] * ranks
    assert "loss at step 6" in log
    assert toy.list_checkpoints(tmp_path) == ["step-000002", "step-000004"]
    toy.train(tmp_path, dropout=0)
    toy.assert_same_run(tmp_path, reference, tolerance=1e-5)


def test_diverged_run_exports_no_model(toy, tmp_path):
    with pytest.raises(VocabkitError, match="learning_rate"):
        toy.train(tmp_path, learning_rate=1e30)
    assert not (tmp_path / "final").exists()
    assert not (tmp_path / "kept").exists()


@pytest.mark.parametrize("stage", [0, 1, 2])
def test_two_ranks_resume_after_kill_and_sigterm(toy, run_ranks, tmp_path, stage):
    complete, interrupted = (toy.build_arguments(tmp_path / name, zero_stage=stage) for name in "ab")
    assert run_ranks(complete, 2)[0] == [0, 0]
    exit_codes, log = run_ranks(interrupted, 2, failure=("kill", 3), failing_rank=1)
    assert exit_codes == [1, KILLED]
    assert "rank 0 lost the connection" in log
    assert run_ranks(interrupted, 2, failure=("kill_while_saving", 6))[0] == [KILLED, 1]
    assert run_ranks(interrupted, 2, failure=("sigterm", 8), failing_rank=1)[0] == [TERMINATED, TERMINATED]
    assert toy.list_checkpoints(tmp_path / "b")[-1] == "step-000009"
    assert run_ranks(interrupted, 2)[0] == [0, 0]
    toy.assert_same_run(tmp_path / "b", tmp_path / "a")


def test_unresponsive_rank_times_out(toy, run_ranks, tmp_path):
    exit_codes, log = run_ranks(
        toy.build_arguments(tmp_path, timeout_seconds=6), 2, failure=("hang", 1, 12), failing_rank=1
    )
    assert exit_codes == [1, KILLED]
    assert "Timed out" in log


def test_full_disk_on_main_process_stops_every_rank(toy, run_ranks, tmp_path):
    exit_codes, log = run_ranks(toy.build_arguments(tmp_path), 2, failure=("full_disk", 3, 20_000))
    assert exit_codes == [1, 1]
    assert "rank 0 stopped" in log
