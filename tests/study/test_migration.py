"""Plans reuse the unchanged steps of a study that an earlier release stored. tests/release runs them."""

import tarfile
from collections import Counter
from pathlib import Path

import pytest

from vocabkit.settings import apply_overrides
from vocabkit.study import load_study, plan_study

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["ded01c2", "dad265a"])
def release_directory(request, tmp_path_factory):
    with tarfile.open(Path(__file__).parents[1] / "release" / f"{request.param}.tar.xz") as archive:
        archive.extractall(directory := tmp_path_factory.mktemp(request.param), filter="tar")
    return directory


@pytest.mark.parametrize(
    ("change", "expected_steps"),
    [
        ({}, {}),
        ({"finetune.checkpoint_seconds": 1}, {}),
        ({"seeds": [1, 2, 3]}, {"finetune": 2}),
        ({"finetune.min_steps": 3}, {"finetune": 4}),
        ({"finetune.head_rate_factor": 3}, {"finetune": 4}),  # which no release had
        ({"pretrain": {"phases.0.mask_rate": 0.3}}, {"pretrain": 1, "finetune": 2, "probe": 1}),
        ({"arms.medical.adapt.examples": None}, {"adapt": 1, "pretrain": 1, "finetune": 2, "probe": 1}),
    ],
)
def test_change_invalidates_only_dependent_stored_steps(
    release_directory, monkeypatch, change, expected_steps
):
    monkeypatch.chdir(release_directory)
    plan = plan_study(apply_overrides(load_study("study.toml"), change), "study")
    assert Counter(step.kind for step in plan.steps if not step.finished) == expected_steps
