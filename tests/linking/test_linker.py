"""`Linker.link` on mentions and their documents."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from vocabkit.errors import VocabkitError
from vocabkit.linking import Linker, Mention, index


def link_to_codes(linker, *mentions, **options):
    return [result.concept_id for result in linker.link(mentions, **options)]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("high blood-pressure", "T:1"),
        ("sickle-cell anaemias", "T:13"),
        ("type I diabetes mellitus", "T:16"),
        ("HTN", "T:1"),
        ("htn", "T:1"),
        ("ALL", "T:5"),
        ("GOUT", "T:10"),
        ("swelling", "T:15"),  # its preferred name, and only a synonym of the other
        ("breast and ovarian cancer", "T:2|T:3"),
        ("gout or asthma", "T:10|T:17"),
    ],
)
def test_confident_mention_gets_code(linker, text, code):
    assert link_to_codes(linker, text) == [code]


@pytest.mark.parametrize(
    "text",
    ["all", "MS", "PDX", "decreased blood sodium", "diabetes mellitus type 2", "a broken bicycle", "?"],
)
def test_uncertain_mention_gets_code_only_without_threshold(linker, text):
    (uncertain,), (forced,) = linker.link(text, runners_up=1), linker.link(text, min_confidence=0)
    assert not uncertain.concept_ids and 0 <= uncertain.confidence < 0.5
    assert forced.concept_ids == uncertain.runners_up[0].concept_ids != ()


def test_word_is_linked_by_gloss(linker):
    assert link_to_codes(linker, "nephropathy", min_confidence=0) == ["T:8"]


@pytest.mark.parametrize(
    ("document", "mentions", "code"),
    [
        ("Marsh fever (MF) came back. MF is rare.", ["MF"], "T:4"),
        ("Marsh fever came back. MF is rare.", ["Marsh fever", "MF"], "T:4"),
        ("She has mitral stenosis. Her MS is mild.", ["MS"], "T:7"),
        ("She has multiple sclerosis. Her MS is mild.", ["MS"], "T:6"),
        ("A heavy toxic nap (HTN) followed.", ["HTN"], ""),
        ("Dispersion of pigment was seen, so PDX is likely.", ["PDX"], "T:12"),
        ("It is Pendle syndrome. PDX is inherited.", ["Pendle syndrome", "PDX"], "T:11"),
    ],
)
def test_document_disambiguates_abbreviation(linker, document, mentions, code):
    assert link_to_codes(linker, *(Mention(text, document) for text in mentions))[-1] == code


def test_definitions_do_not_leak_between_documents(linker):
    mentions = Mention("MF", "Marsh fever (MF)."), Mention("MF", "MF again."), Mention("MF")
    assert link_to_codes(linker, *mentions) == ["T:4", "", ""]


def test_gold_ids_are_ignored(linker):
    assert link_to_codes(linker, Mention("gout", ids=("T:1",))) == ["T:10"]


def test_link_rejects_invalid_arguments(linker):
    for mentions, options, parameter in [
        (["gout " * 1000], {}, "mention 1:"),
        (["gout", None], {}, "mention 2:"),
        (["gout"], {"min_confidence": 50}, "min_confidence"),
        (["gout"], {"runners_up": -1}, "runners_up"),
    ]:
        with pytest.raises(VocabkitError, match=parameter):
            linker.link(mentions, **options)


FRAGMENTS = [
    "gout",
    "MS",
    "PDX",
    " and ",
    "/",
    ", ",
    " (",
    ")",
    " ",
    "of",
    "β",
    "\ud800",
    "\n",
    "2",
    "-",
    "癌",
]


@pytest.mark.slow
@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join), max_size=5), st.booleans())
def test_confidences_decrease_and_do_not_depend_on_order(linker, texts, in_document):
    mentions = [Mention(text, " ".join(texts) if in_document else "") for text in texts]
    links = linker.link(mentions, min_confidence=0, runners_up=3)
    for text, link in zip(texts, links, strict=True):
        confidences = [result.confidence for result in (link, *link.runners_up)]
        assert bool(link.concept_ids) == bool(text.strip())
        assert confidences == sorted(confidences, reverse=True) and 0 <= sum(confidences) <= 1.001
    assert link_to_codes(linker, *mentions[::-1], min_confidence=0)[::-1] == [
        result.concept_id for result in links
    ]


@pytest.fixture(scope="module")
def attribute_linker(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("attributes")
    names = [
        *("haloperidol 5 MG Oral Tablet", "digoxin 0.125 MG Oral Tablet", "Pain in left hip"),
        *("Abnormal reflexes", "Ruptured aneurysm", "Pancreatitis", "Collagen X defect", "Renal abscess"),
    ]
    (directory / "names.txt").write_text("\n".join(names))
    index(model, directory / "names.txt", directory / "index", precision="fp32")
    return Linker.load(directory / "index")


@pytest.mark.parametrize(
    ("text", "expected_name"),
    [
        ("haloperidol .5 mg oral tablet", ""),
        ("digoxin 125 mcg oral tablet", "digoxin 0.125 MG Oral Tablet"),
        ("L hip pain", "Pain in left hip"),
        ("R hip pain", ""),
        ("hip pain", ""),
        ("normal reflexes", ""),
        ("unruptured aneurysm", ""),
        ("aneurysm", ""),
        ("pancraetitis", "Pancreatitis"),
        ("collagen 10 defect", "Collagen X defect"),
    ],
)
def test_attributes_and_spelling_determine_the_code(attribute_linker, text, expected_name):
    assert attribute_linker.link(text)[0].concept_name == expected_name


def test_anatomical_synonym_is_a_paraphrase(attribute_linker):
    matcher = attribute_linker.matcher
    (candidates,) = matcher.match_texts(["kidney abscess"]).values()
    assert [matcher.names.texts.get_text(match.row) for match in candidates if match.same_stems] == [
        "Renal abscess"
    ]


def test_short_acronym_needs_support_from_its_document(linker):
    unsupported = Mention("ALL", "The ALL was torn.")
    supported = Mention("ALL", "Acute lymphoblastic leukemia recurred. Her ALL is treated.")
    assert link_to_codes(linker, unsupported, supported) == ["", "T:5"]


def test_pruning_keeps_only_exact_matches_of_a_name(linker):
    matches = linker.matcher.match_texts(["swelling", "sore knee"], pruning_margin=0.07)
    assert [match.exact for match in matches["swelling"]] == [True, True]
    assert len(matches["sore knee"]) > 5


@pytest.mark.parametrize("document", ["", "Edema and pigment dispersion. She has mitral stenosis."])
def test_pruning_does_not_change_links(linker, document):
    texts = ["gout", "swelling", "PDX", "HTN", "MS", "ALL", "nephropathy", "gout or asthma", "kidney disease"]
    mentions = [Mention(text, document) for text in texts]
    pruned, unpruned = (linker.link(mentions, min_confidence=0, runners_up=count) for count in (0, 1))
    assert pruned == [replace(link, runners_up=()) for link in unpruned]
