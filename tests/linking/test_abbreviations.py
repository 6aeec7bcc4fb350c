"""Detecting, reading and filtering abbreviations."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vocabkit.abbreviations import (
    filter_unambiguous,
    find_defined_abbreviations,
    load_clinical_abbreviations,
    read_abbreviations,
)
from vocabkit.linking.rewriting import BRITISH_ABBREVIATIONS, DocumentContext


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She has marsh fever (MF).", {"MF": "marsh fever"}),
        ("Hereditary haemochromatosis (HH) is common.", {"HH": "Hereditary haemochromatosis"}),
        ("in Pendred syndrome [PDS; MIM 274600], and", {"PDS": "Pendred syndrome"}),
        ("We saw TTP (thrombotic thrombocytopenic purpura).", {"TTP": "thrombotic thrombocytopenic purpura"}),
        ("two urinary tract\ninfections (UTIs)", {"UTIs": "urinary tract infections"}),
        ("took 5-fluorouracil (5-FU) daily", {"5-FU": "5-fluorouracil"}),
        ("with myotonic dystrophy (DM)", {"DM": "myotonic dystrophy"}),
        ("marsh fever (MF), and later mild fatigue (MF)", {"MF": "marsh fever"}),
        ("It was mild. Fever (MF) followed.", {}),
        ("a fall in pressure (P < 0.01) in six men (all smokers) (1998)", {}),
    ],
)
def test_find_defined_abbreviations_returns_long_forms(text, expected):
    assert find_defined_abbreviations(text) == expected


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.sampled_from([*"()[].;, \n", " (", "AB", "alpha", "beta", "İ", "ß", "of", "s", "3"])))
def test_long_form_is_longer_than_short_form_from_text(fragments):
    text = "".join(fragments)
    for short, long in find_defined_abbreviations(text).items():
        assert len(long) > len(short)
        assert all(word in text for word in short.split())


def test_filter_unambiguous_drops_several_senses():
    expansions = filter_unambiguous(load_clinical_abbreviations())
    assert expansions["HTN"] == "hypertension"
    assert "MS" in load_clinical_abbreviations() and "MS" not in expansions


def test_read_abbreviations_merges_senses_in_given_encoding(tmp_path):
    (tmp_path / "list.csv").write_text("Abbr,Meaning\nMD,Ménière disease; mild\nMD,Mild\n", "mac_roman")
    assert read_abbreviations(tmp_path / "list.csv", encoding="mac_roman") == {
        "MD": ("Ménière disease", "mild")
    }


@pytest.mark.parametrize(
    ("mention", "senses"),
    [
        ("GORD", ("gastroesophageal reflux disease",)),
        ("urti", ("upper respiratory tract infection",)),
        ("abnormal U&E", ("abnormal urea and electrolytes",)),
        ("RTA", ("road traffic accident", "renal tubular acidosis")),
    ],
)
def test_linking_expands_british_abbreviation(mention, senses):
    assert DocumentContext("", []).expand_mention(mention).senses == senses


def test_british_abbreviations_are_not_in_clinical_list():
    assert read_abbreviations(BRITISH_ABBREVIATIONS).keys().isdisjoint(load_clinical_abbreviations())
