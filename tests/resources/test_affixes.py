"""The built-in lexicon follows the format in its README."""

import re
from collections import Counter

import pytest

from vocabkit.morphology.lexicon import BUILTIN_DIRECTORY, load_lexicon
from vocabkit.morphology.word_formation import load_patterns

FILES = sorted(BUILTIN_DIRECTORY.glob("*.tsv"))
FORM_PATTERNS = {"prefix": r"[a-z]+-", "root": r"[a-z]+(/[aeio]|-)", "suffix": r"-[a-z]+"}
README = (BUILTIN_DIRECTORY / "README.md").read_text(encoding="utf-8")
CLASSES = set(
    re.findall(r"`([a-z]+)`", README[README.index("## Semantic classes") : README.index("## Files")])
)
CONTAINS_FORM = {"prefix": str.startswith, "root": str.__contains__, "suffix": str.endswith}


@pytest.fixture(scope="module")
def lexicon():
    return load_lexicon()


def read_lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def test_lexicon_reads_every_line(lexicon):
    assert len(lexicon.entries) == sum(len(read_lines(path)) - 1 for path in FILES) > 3000


def test_each_kind_has_at_least_100_entries(lexicon):
    kinds = Counter(entry.forms[0].kind for entry in lexicon.entries)
    assert min(kinds[kind] for kind in FORM_PATTERNS) >= 100


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_lines_match_documented_format(path):
    header, *lines = read_lines(path)
    assert header == "form\tkind\tmeaning\texample\tsemantic_class"
    for line in lines:
        forms, kind, meaning, example, classes = [*line.split("\t"), "", ""][:5]
        assert all(re.fullmatch(FORM_PATTERNS[kind], form) for form in forms.split(", ")), line
        assert meaning.strip() == meaning != "", line
        assert re.fullmatch("[a-z]*", example), line
        assert set(classes.replace(";", "").split()) <= CLASSES, line
        assert classes.count(";") <= meaning.count(";"), line


def test_example_contains_one_of_its_forms(lexicon):
    mismatches = [
        entry.written
        for entry in lexicon.entries
        if entry.example
        and not any(CONTAINS_FORM[form.kind](entry.example, form.text) for form in entry.forms)
    ]
    assert mismatches == []


def test_forms_are_unique_within_kind(lexicon):
    form_counts = Counter(
        key for entry in lexicon.entries for key in {(form.text, form.kind) for form in entry.forms}
    )
    assert [key for key, lines in form_counts.items() if lines > 1] == []


def test_derived_plurals_are_not_listed(lexicon):
    plurals = {form.text for form in lexicon.forms if form.rule == "plural"}
    written = {form.text for form in lexicon.forms if form.kind == "suffix" and not form.rule}
    assert {"itides", "omata", "oses", "ectomies"} <= plurals - written


def test_patterns_name_only_known_affixes_and_classes(lexicon):
    known = {entry.name for entry in lexicon.entries if entry.classes} | CLASSES
    used = {
        name
        for affix, rows in load_patterns().items()
        for row in rows
        for name in (affix, *row.classes, *row.endings)
    }
    assert used - known == set()
