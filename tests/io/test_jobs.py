from contextlib import suppress
from pathlib import Path

import pytest

from vocabkit import VocabkitError
from vocabkit.io.jobs import find_job, get_working_directory, open_job, restore_version_1_defaults
from vocabkit.io.manifests import OutputLayout, read_manifest
from vocabkit.io.outputs import create_output_directory, write_json, write_manifest
from vocabkit.io.paths import list_files
from vocabkit.settings import Settings

LAYOUT = OutputLayout(
    "run",
    files=r"work-\d+",
    working_files="cache/.*",
    nested_outputs=r"epoch-\d+",
    resumable_files=r"work-\d+",
)
MANIFESTS = {"manifest.json", "started.json"}


class Phase(Settings, frozen=True, kw_only=True):
    steps: int = 5
    added_later: bool = False


class Training(Settings, frozen=True, kw_only=True):
    EXCLUDED_FROM_FINGERPRINT = frozenset({"workers"})
    seed: int = 1
    workers: int = 1
    phases: tuple[Phase, ...] = (Phase(),)


class NewerTraining(Training, frozen=True, kw_only=True):
    """`seed` has another default, `whole_words` is new, and `rate` was called `lr`."""

    VERSION_1_DEFAULTS = {"seed": 1, "whole_words": False}
    seed: int = 7
    whole_words: bool = True
    rate: float = 0.1

    @classmethod
    def migrate(cls, stored):
        return {"rate" if name == "lr" else name: value for name, value in stored.items()}


def run_job(output, settings=None, inputs=None, *, error=None, **options):
    """Return the number of work files from earlier runs, or None if the job had finished."""
    with open_job(output, LAYOUT, settings or Training(), inputs or {}, **options) as job:
        if job.finished:
            return None
        work_count = len(list(job.directory.glob("work-*")))
        write_json(job.directory / f"work-{work_count}", "")
        if error:
            raise error
        job.finish({"work_count": work_count})
        return work_count


def start_version_1_job(directory, **settings):
    stored = {"seed": 1, "lr": 0.1, "phases": [{"steps": 5}]} | settings
    write_json(
        directory / "started.json", {"format_version": 1, "kind": "run", "settings": stored, "inputs": {}}
    )


def test_job_resumes_and_names_changes(tmp_path):
    output, notes = tmp_path / "out", tmp_path / "notes.txt"
    notes.touch()
    with pytest.raises(KeyboardInterrupt):
        run_job(output, inputs={"text": "a"}, error=KeyboardInterrupt)
    (output / ".partial-1-shard").touch()
    with pytest.raises(VocabkitError, match="unfinished"):
        read_manifest(output)
    files = list_files(output)
    with pytest.raises(VocabkitError, match=r"seed.*1.*2.*phases\.0\.steps.*5.*6"):
        run_job(output, Training(seed=2, phases=(Phase(steps=6),)))
    with pytest.raises(VocabkitError, match=r"text.*notes\.txt"):
        run_job(output, inputs={"text": "b"}, input_paths={"text": [notes]})
    with pytest.raises(VocabkitError, match=r"task.*ner"):
        run_job(output, inputs={"text": "a"}, extra_settings={"task": "ner"})
    assert list_files(output) == files
    assert run_job(output, Training(workers=8), {"text": "a"}) == 1
    assert list_files(output) == MANIFESTS | {"work-0", "work-1"}
    assert read_manifest(output).files == ["work-0", "work-1"]
    assert run_job(output, inputs={"text": "a"}) is None


def test_version_1_job_resumes_with_its_defaults(tmp_path, capsys):
    start_version_1_job(tmp_path)
    original = NewerTraining(seed=1, whole_words=False)
    with pytest.raises(VocabkitError, match=r"seed.*whole_words"):
        run_job(tmp_path, NewerTraining())
    assert restore_version_1_defaults(tmp_path, NewerTraining(), force=True) == NewerTraining()
    assert restore_version_1_defaults(tmp_path, NewerTraining()) == original
    assert "whole_words" in capsys.readouterr().err
    assert find_job([tmp_path], "run", NewerTraining(), {}) is None
    assert find_job([tmp_path / "absent", tmp_path], "run", original, {}) == tmp_path
    assert run_job(tmp_path, original, {"unrecorded input": "a"}) == 0
    assert run_job(tmp_path, restore_version_1_defaults(tmp_path, NewerTraining())) is None


def test_version_1_explicit_setting_is_not_restored(tmp_path):
    start_version_1_job(tmp_path, seed=3)
    with pytest.raises(VocabkitError, match=r"seed.*3.*7"):
        run_job(tmp_path, restore_version_1_defaults(tmp_path, NewerTraining()))


def test_defaults_identify_current_job(tmp_path):
    run_job(tmp_path, NewerTraining(seed=1, whole_words=False))
    with pytest.raises(VocabkitError, match=r"seed.*1.*7"):
        run_job(tmp_path, restore_version_1_defaults(tmp_path, NewerTraining()))


def test_outdated_job_restarts(tmp_path):
    start_version_1_job(tmp_path, seed=3)
    for name in ("scratch/training.pt", "notes.txt"):
        write_json(tmp_path / name, "")
    assert run_job(tmp_path, min_resumable_version=2) == 0
    assert list_files(tmp_path) == MANIFESTS | {"notes.txt", "work-0"}


def test_encoding_identifies_job(tmp_path):
    run_job(tmp_path, inputs={"text": "a"}, encoding="macroman")
    assert run_job(tmp_path, inputs={"text": "a"}, encoding="mac_roman") is None
    assert find_job([tmp_path], "run", Training(), {"text": "a"}, encoding="mac_roman") == tmp_path
    with pytest.raises(VocabkitError, match=r"--encoding.*mac-roman"):
        run_job(tmp_path, inputs={"text": "a"})


def test_force_keeps_user_files_added_at_any_time(tmp_path):
    with open_job(tmp_path, LAYOUT, {}, {}) as job:
        with job.add_files() as directory:
            write_json(directory / "parts" / "generated", "")
        (tmp_path / "parts" / "notes").touch()
        job.finish()
    (tmp_path / "empty").mkdir()
    (tmp_path / "work-0").write_text("user")
    assert read_manifest(tmp_path).files == ["parts/generated"]
    with pytest.raises(VocabkitError, match="work-0"):
        run_job(tmp_path, force=True)
    assert (tmp_path / "parts" / "generated").exists() and read_manifest(tmp_path).settings == {}
    (tmp_path / "work-0").rename(tmp_path / "moved")
    assert run_job(tmp_path) is None  # the finished replacement is committed without recomputation
    assert list_files(tmp_path) == MANIFESTS | {"empty/", "moved", "parts/notes", "work-0"}


@pytest.mark.parametrize("is_finished", [False, True])
def test_force_removes_files_that_layout_declares(tmp_path, is_finished):
    with open_job(tmp_path, LAYOUT, {}, {}) as job:
        with create_output_directory(tmp_path / "epoch-1") as directory:
            (directory / "weights").touch()
            write_manifest(directory, "model", {}, {})
        for name in ("work-7", "epoch-1/notes"):
            (tmp_path / name).touch()
        if is_finished:
            job.finish()
    write_json(tmp_path / "cache" / "data", "")  # a finished job has no working files, so it is the user's
    run_job(tmp_path, force=True)
    user_files = {"epoch-1/notes", "cache/data"} if is_finished else {"epoch-1/notes"}
    assert list_files(tmp_path) == MANIFESTS | {"work-0"} | user_files


def test_replace_subdirectory_removes_only_owned_files(tmp_path):
    for chart in ("first.svg", "second.svg"):
        with open_job(tmp_path, LAYOUT, {}, {}, reopen=True) as job:
            with job.replace_subdirectory("charts") as directory:
                (directory / chart).touch()
            (tmp_path / "charts" / "notes").touch()
            job.finish(settings={"chart": chart}, versions={"plotter": "1.0"})
    assert list_files(tmp_path) == MANIFESTS | {"charts/second.svg", "charts/notes"}
    manifest = read_manifest(tmp_path)
    assert manifest.versions["plotter"] == "1.0" and "vocabkit" in manifest.versions
    assert (manifest.files, manifest.settings) == (["charts/second.svg"], {"chart": "second.svg"})


def test_force_protects_inputs(tmp_path):
    run_job(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        run_job(tmp_path, force=True, error=KeyboardInterrupt)
    files = list_files(tmp_path)
    for name in ("work-0", ".successor/work-0"):
        with pytest.raises(VocabkitError, match=name):
            run_job(tmp_path, force=True, input_paths={"text": tmp_path / name})
    assert list_files(tmp_path) == files


def test_previous_output_stays_until_replacement_finishes(tmp_path):
    run_job(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        run_job(tmp_path, Training(seed=2), force=True, error=KeyboardInterrupt)
    assert read_manifest(tmp_path).settings["seed"] == 1 and run_job(tmp_path) is None
    assert get_working_directory(tmp_path, force=False) == tmp_path / ".successor"
    assert run_job(tmp_path, Training(seed=2)) == 1
    assert read_manifest(tmp_path).settings["seed"] == 2
    assert list_files(tmp_path) == MANIFESTS | {"work-0", "work-1"}


@pytest.mark.parametrize("move_count", range(4))
def test_commit_survives_interruption_at_any_move(tmp_path, monkeypatch, move_count):
    run_job(tmp_path)
    original_replace, remaining_moves = Path.replace, iter(range(move_count))

    def replace_or_interrupt(path, target):
        if path.parent.name == ".moving-in" and next(remaining_moves, None) is None:
            raise KeyboardInterrupt
        return original_replace(path, target)

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_interrupt)
        run_job(tmp_path, Training(seed=2), force=True)
    assert run_job(tmp_path, Training(seed=2)) is None
    assert list_files(tmp_path) == MANIFESTS | {"work-0"}


def test_failed_job_without_resumable_files_is_deleted(tmp_path):
    run_job(tmp_path / "old")
    files = list_files(tmp_path)
    for output in (tmp_path / "new" / "out", tmp_path / "old"):
        with pytest.raises(RuntimeError), open_job(output, LAYOUT, {}, {}, force=True) as job:
            (job.directory / "temporary").touch()
            raise RuntimeError
    assert list_files(tmp_path) == files


def test_failed_job_with_resumable_files_remains_until_discarded(tmp_path):
    with pytest.raises(RuntimeError):
        run_job(tmp_path, error=RuntimeError)
    assert list_files(tmp_path) == {"started.json", "work-0"}
    (tmp_path / "notes").touch()
    with pytest.raises(RuntimeError), open_job(tmp_path, LAYOUT, Training(), {}) as job:
        job.discard()
        raise RuntimeError
    assert list_files(tmp_path) == {"notes"}


@pytest.mark.parametrize("name", sorted(MANIFESTS))
def test_force_rejects_directory_with_foreign_manifest(tmp_path, name):
    (tmp_path / name).write_text('{"kind": "diary"}')
    with pytest.raises(VocabkitError, match=tmp_path.name):
        run_job(tmp_path, force=True)
    assert list_files(tmp_path) == {name}


def test_running_job_locks_its_directory(tmp_path):
    with open_job(tmp_path, LAYOUT, Training(), {}):
        for force in (False, True):
            with pytest.raises(VocabkitError, match="process"):
                run_job(tmp_path, force=force)
        with pytest.raises(VocabkitError, match="process"), create_output_directory(tmp_path, force=True):
            pass
