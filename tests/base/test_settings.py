from contextlib import suppress
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit import VocabkitError
from vocabkit.settings import Settings, apply_overrides, load_settings, parse_overrides


class Phase(Settings, frozen=True, kw_only=True):
    steps: int = 1


class Plan(Settings, frozen=True, kw_only=True):
    rate: float = 0.1
    name: str | None = None
    kind: Literal["a", "b"] = "a"
    chain: tuple[str, ...] = ()
    phases: tuple[Phase, ...] = (Phase(), Phase())


def parse_plan(*assignments):
    return apply_overrides(Plan(), parse_overrides(assignments))


def test_overrides_parse_unquoted_values():
    assert parse_plan("rate=2e-5", "name=data/my file.csv", "chain=x.csv,y.csv", "phases.1.steps=7") == Plan(
        rate=2e-5, name="data/my file.csv", chain=("x.csv", "y.csv"), phases=(Phase(), Phase(steps=7))
    )


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("rat=1", "'rat'.*'rate'"),
        ("phases.0.zzz=1", "zzz.*steps"),
        ("phases.5.steps=1", "phases.5.steps"),
        ("kind=c", "kind.*a, b"),
        ("rate=fast", "rate.*float"),
        ("rate=nan", "rate.*nan"),
        ("rate", "--set rate"),
    ],
)
def test_invalid_override_names_key_or_choices(assignment, message):
    with pytest.raises(VocabkitError, match=message):
        parse_plan(assignment)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_load_settings_reads_windows_encodings(tmp_path, encoding):
    (tmp_path / "plan.toml").write_bytes('name = "café"\r\nrate = 1\r\n'.encode(encoding))
    assert load_settings(Plan, tmp_path / "plan.toml", tmp_path) == Plan(name="café", rate=1.0)


@given(st.sampled_from(["rate", "name", "chain", "phases", "phases.0", "name.x", "rate.0.x"]), st.text())
def test_arbitrary_override_returns_settings_or_raises_vocabkit_error(key, text):
    with suppress(VocabkitError):
        assert isinstance(parse_plan(f"{key}={text}"), Plan)


def test_load_settings_rejects_newer_format_version(tmp_path):
    file = tmp_path / "plan.toml"
    file.write_text("format_version = 1\nrate = 0.5")
    assert load_settings(Plan, file, tmp_path) == Plan(rate=0.5)
    file.write_text("format_version = 2\nunheard_of = 1")
    with pytest.raises(VocabkitError, match=r"plan\.toml.* 2 "):
        load_settings(Plan, file, tmp_path)


def test_load_settings_rejects_empty_file(tmp_path):
    (tmp_path / "plan.toml").write_text("\n")
    with pytest.raises(VocabkitError, match=r"plan\.toml"):
        load_settings(Plan, tmp_path / "plan.toml", tmp_path)
