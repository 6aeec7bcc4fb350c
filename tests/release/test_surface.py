"""Every name that the docs of a release show still exists."""

import runpy
from pathlib import Path

import pytest

RELEASE_DIRECTORY = Path(__file__).parent
SURFACE = runpy.run_path(str(RELEASE_DIRECTORY / "surface.py"))


@pytest.mark.parametrize("release", ["dad265a", "ac56ae0"])
def test_surface_contains_documented_names(release):
    expected = set((RELEASE_DIRECTORY / f"{release}.txt").read_text().splitlines())
    assert sorted(expected - SURFACE["get_surface"]()) == []


def test_filter_documented_reads_only_code():
    entries = ["a.adapt(0)", "a.adapt(force=)", "a.adapt(seed=)", "$ adapt --init mean", "$ adapt --json"]
    page = "Its seed is fixed. `adapt --init mean`, or\n```\na.adapt(model, force=True)\n```"
    expected = ["$ adapt --init mean", "a.adapt(0)", "a.adapt(force=)"]
    assert SURFACE["filter_documented"](entries, [page]) == expected
