"""The built-in list of abbreviations is large enough, and shows which ones are ambiguous."""

from collections import Counter
from importlib.resources import files

import pytest

PATH = files("vocabkit.resources") / "abbreviations" / "clinical.tsv"
HEADER, *ROWS = (tuple(line.split("\t")) for line in PATH.read_text(encoding="utf-8").splitlines())
SENSES = Counter(row[0] for row in ROWS)


def test_rows_are_distinct_and_well_formed():
    assert HEADER == ("abbreviation", "expansion")
    assert len(set(ROWS)) == len(ROWS)
    for abbreviation, expansion in ROWS:
        assert abbreviation.split() == [abbreviation]
        assert expansion.strip() == expansion
        assert len(expansion) > len(abbreviation)


def test_at_least_400_abbreviations_are_unambiguous():
    assert sum(senses == 1 for senses in SENSES.values()) >= 400


@pytest.mark.parametrize("abbreviation", ["MS", "PE", "PT", "RA", "CP", "d/c"])
def test_ambiguous_abbreviation_has_several_senses(abbreviation):
    assert SENSES[abbreviation] > 1


def test_everyday_words_are_not_abbreviations():
    prose = (files("vocabkit.resources") / "sample" / "general.txt").read_text(encoding="utf-8")
    assert {word.strip(".,") for word in prose.split()} & set(SENSES) == set()
