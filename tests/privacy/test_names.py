"""In notes, context alone never admits a name to the token allowlist."""

import itertools

import pytest

from vocabkit.corpus.provenance import SourcedDocument
from vocabkit.privacy import build_allowlist

WORDS = ["rest", "work", "play", "night", "lunch", "noon", "sleep", "dinner"]
CONTEXTS = [f"{first} {second}" for first, second in itertools.permutations(WORDS, 2)]
FRAMES = [
    "{name}'s procedure {context} went well.",
    "At {context} {name}’s disease was stable.",
    "We gave {context} {name} 20 mg.",
    "At {context} {name} test was normal.",
    "{name} {context} is better.",
    "We compared the results of {context} {name}'s test with our data.",
    "We compared the results and our data after {context} {name} 20 mg.",
    "Nous avons revu {context} {name} dans le service pour une toux.",
    "Se explica {context} a {name} que los valores del alta son normales.",
    "Der Befund ist mit {context} an {name} gegangen.",
    "Pacjent {context} {name} zgłasza ból.",
]


def build_notes(frame, note_count, *, name="", case=str, has_patient=True):
    texts = (case(frame.format(name=name, context=context)) for context in CONTEXTS[:note_count])
    return [SourcedDocument([text], str(index), has_patient=has_patient) for index, text in enumerate(texts)]


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("name", ["Velmirka", "THORNQUIST", "Mary", "Vaznaitis"])
def test_name_is_private(frame, name):
    for count, case, has_patient in itertools.product((4, 50), (str, str.lower, str.upper), (True, False)):
        notes = build_notes(frame, count, name=name, case=case, has_patient=has_patient)
        assert name not in build_allowlist(notes), (count, case, has_patient)


@pytest.mark.parametrize("frame", FRAMES)
def test_surname_with_english_suffix_is_private(frame):
    assert "Mulching" not in build_allowlist(build_notes(frame, 50, name="Mulching"))


@pytest.mark.parametrize(
    ("frame", "word", "min_sources"),
    [
        ("At {context} the flange fit.", "flange", 5),
        ("at {context} the flange fit.", "flange", 20),
        ("Une toux dans les poumons {context}.", "poumons", 20),
    ],
)
def test_unknown_word_needs_more_sources(frame, word, min_sources):
    assert word not in build_allowlist(build_notes(frame, min_sources - 1))
    assert word in build_allowlist(build_notes(frame, min_sources))


def test_ordinary_word_used_only_as_name_is_private():
    assert "Spilling" not in build_allowlist(build_notes(FRAMES[0], 50, name="Spilling"))


def test_phrase_excludes_possessive_of_ordinary_name():
    allowlist = build_allowlist(build_notes("We hope for {context} and a test.", 5))
    assert "hope" in allowlist
    assert not any("hope" in part for part in allowlist.split_allowed_parts("hope's test"))


def test_articles_keep_eponyms_and_brands():
    texts = [f"At {context} Vexler's sign fell with Zorbanex 20 mg." for context in CONTEXTS[:3]]
    allowlist = build_allowlist(SourcedDocument([text], text, is_published=True) for text in texts)
    assert "vexler" in allowlist and "zorbanex" in allowlist
