import json
import runpy
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.corpus.sentences.rules import clean_paragraph, split_sentences
from vocabkit.corpus.sentences.splitters import load_splitter
from vocabkit.errors import VocabkitError

SPLITTERS = ["fast", pytest.param("scispacy", marks=pytest.mark.slow)]
# A bar marks each boundary.
CASES = """\
It binds protein A.| Levels fell.
Li et al. (2020) gave 5 mg i.v. to E. coli carriers (Fig. 2).
It was shown.[100, 101, 102, 103, 104, 105, 106, 107, 108, 109] and more.
It was shown.[100, 101]| They agreed.
It was shown. [12]| They agreed.
This was reported.12,13| They agreed.
Levels rose.| p53 fell.| mRNA was stable.| β-catenin moved.| c-fos did not.
We enrolled 40.| 33 of them ovulated.
We used (a) rats, (b) mice and (c) dogs.
Criteria were: 1. Age over 18; 2. Consent.| All met them.
2. Methods
We had groups A, B, C.| The mean was this: 2.5.| It fell.
Dr. Smith and John F. Kennedy met at St. Mary's in the U.S. Army.
It is sold in the U.S.| The price is low.
Cells were kept for 2 h.| RNA was taken at 4 °C.| Buffer was added.
It agrees with Li et al.| Mortality was low.
We used SPSS ver. 20 (SPSS Inc. Chicago, IL) vs. Stata, e.g. Stata 12.
It is known (Exp. Cell Res. 224, 312) and cited.
It is known (Li, A. B. (1991) Mol. Cell. Immunol. 12, 3) and cited [Wu, Genes Dev. 4, 5].| It holds.
From Jan. 2003 we studied Fos and Jun.| AP-1 binds them.
Was it safe?| It was!| She said "It works."| Then she left.
The dose was 2.5 mg (p = 0.05).| See www.example.org for more.
Pain fell. (Table 1)
It ended in 2003.|The next began later.
[Asthma in children]| Asthma is common.
He acted in 2000 .| This was followed by a play .
the patient was admitted.| she recovered.
SEEN BY DR. LEE AND MRS. HO.| SHE HAS MS.| PAIN IS WORSE VS. LAST WEEK.
GIVE 5 MG P.O. B.I.D. FOR 7 DAYS.| TAKE IT P.R.N.| NO REFILLS.
IT GREW E. COLI IN ROOM NO. 5.| SENT TO THE ED.| MR. ROY CAME AT 9 A.M.| PLAN: REST.
She is on p.o. Lasix q.6h. for edema.| Give 40 mg p.o.| Patient agrees.
She has MS.| MRI was done.
Trial No. 12 used Staph. aureus and Candida spp. in broth.
""".splitlines()


@pytest.mark.parametrize("name", SPLITTERS)
def test_splitter_finds_boundaries(name):
    splitter = load_splitter(name)
    expected = [[sentence.strip() for sentence in case.split("|")] for case in CASES]
    assert [splitter(case.replace("|", "")) for case in CASES] == expected


OTHER_LANGUAGES = {
    "de": """\
Am 3. Mai kam er z. B. wegen ggf. Fieber.| Der Puls lag bei 80.| Fieber bestand nicht.
Z. n. Fraktur der 5. Rippe, v. a. Schmerzen (s. Abb. 2).| Vom 2. bis 4. Tag gab Dr. med. Weber ca. 5 mg.
Es war ein AV-Block II. Grades bzw. Vorhofflimmern.| Er nahm 2 Tbl. Aspirin usw.| Danach ging er.
Er sagte: „Es geht.“| Die Aufnahme war am 12.03.| Sie verlief gut.""",
    "es": """\
La Dra. Ruiz y el Sr. Gil viven en EE. UU. desde 2010.| ¿Tiene fiebre?| ¡No!
Recibe tto. con AINE, p. ej. Ibuprofeno, aprox. 3 días (pág. 12).| El 1.º fue en la Avda. Real, núm. 4.
Tiene tos, fiebre, etc.| Se pautó 1 comp. cada 8 h.""",
    "fr": """\
M. Roy a vu le Pr. Blanc, c.-à-d. Le Gall, p. ex. Lundi.| Est-il fébrile ?| Non !
Il dit : « Ça va. »| Elle part.
Donner env. 5 mg le 3 janv. 2020 (cf. Tabl. 2).| La solution est à 2 M.| Elle est stable.""",
}


@pytest.mark.parametrize("language", OTHER_LANGUAGES)
def test_language_selects_abbreviations(language, run_split):
    text = OTHER_LANGUAGES[language]
    expected = [sentence.strip() for sentence in text.replace("\n", "|").split("|")]
    content = text.replace("|", "").encode()
    assert run_split(content, language=language).sentences == expected != run_split(content).sentences


@pytest.mark.slow
def test_scispacy_adds_tokenizer_abbreviations():
    text = "It was led by Adm. Jones in Ariz. The rest came."
    assert load_splitter("scispacy")(text) == ["It was led by Adm. Jones in Ariz.", "The rest came."]


@pytest.mark.parametrize("name", SPLITTERS)
def test_boundary_f1_on_genia(name, shared_data):
    benchmark = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "corpus_sentences.py"))
    gold = benchmark["load_genia_sentences"](shared_data)
    assert benchmark["score_boundaries"](gold, load_splitter(name)(" ".join(gold)))[2] >= 0.9996


PIECES = st.sampled_from([*".?!()[]\"'”,;: 1Aaβ", ". ", " ", "et al", "The", "word", "Fig", "12,13", "i.v"])


@given(st.lists(PIECES, max_size=60).map("".join) | st.text())
def test_split_sentences_keeps_every_character(text):
    text = clean_paragraph(text)
    sentences = split_sentences(text)
    assert "".join(sentences).replace(" ", "") == text.replace(" ", "")
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)
    assert len(text.splitlines()) <= 1


@pytest.mark.slow
def test_named_pipeline_is_used_and_recorded(run_split, tmp_path):
    import spacy

    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer", config={"punct_chars": [";"]})
    pipeline.to_disk(tmp_path / "pipeline")
    clauses = [f"clause {number} of many;" for number in range(1200)] + ["(" * 30_000]
    corpus = run_split(" ".join(clauses).encode(), splitter=str(tmp_path / "pipeline"))
    assert corpus.sentences == clauses[:-1]
    manifest = json.loads((corpus.directory / "manifest.json").read_text())
    assert manifest["settings"]["splitter"] == str(tmp_path / "pipeline")


@pytest.mark.slow
def test_pipeline_with_quoted_booleans_loads_from_directory_and_package(run_split, tmp_path, monkeypatch):
    """A mock of en_core_sci_sm 0.5.4: the same line in its config, and the layout of its package."""
    import spacy

    pipeline = spacy.blank("en")
    embed = {"@architectures": "spacy.MultiHashEmbed.v2", "width": 8, "attrs": ["NORM"], "rows": [10]}
    encode = {"@architectures": "spacy.MaxoutWindowEncoder.v2", "width": 8, "depth": 1, "window_size": 1}
    layers = {"embed": embed | {"include_static_vectors": False}, "encode": encode | {"maxout_pieces": 2}}
    pipeline.add_pipe("tok2vec", config={"model": {"@architectures": "spacy.Tok2Vec.v2", **layers}})
    pipeline.add_pipe("sentencizer", config={"punct_chars": [";"]})
    pipeline.initialize()
    pipeline.meta |= {"name": "stand_in", "version": "0.5.4"}
    package, directory = tmp_path / "en_stand_in", tmp_path / "en_stand_in" / "en_stand_in-0.5.4"
    package.mkdir()
    pipeline.to_disk(directory)
    config = (directory / "config.cfg").read_text()
    (directory / "config.cfg").write_text(
        config.replace("static_vectors = false", 'static_vectors = "False"')
    )
    with pytest.raises(ValueError, match="include_static_vectors"):
        spacy.load(directory)

    shutil.copy(directory / "meta.json", package)
    (package / "__init__.py").write_text(
        "from spacy.util import load_model_from_init_py\n"
        "def load(**overrides): return load_model_from_init_py(__file__, **overrides)"
    )
    (tmp_path / "en_stand_in-0.5.4.dist-info").mkdir()
    (tmp_path / "en_stand_in-0.5.4.dist-info" / "METADATA").write_text("Name: en_stand_in\nVersion: 0.5.4\n")
    monkeypatch.syspath_prepend(tmp_path)
    for name in (str(directory), "en_stand_in"):
        assert run_split(b"One; two.", splitter=name).sentences == ["One;", "two."]


@pytest.mark.slow
def test_unknown_pipeline_error_lists_choices(run_split):
    with pytest.raises(VocabkitError, match=r"en_core_none.*scispacy.*fast"):
        run_split(b"Text.", splitter="en_core_none")


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("Seen by Dr. [**Last Name (STitle) 12**] on [**2101-3-4**].", "Seen by Dr. on."),
        ("[**Name**] [**Name**] is well ([**Hospital1 18**]) today", "is well today"),
        ("\x1b[32mgreen\x1b[0m text", "green text"),
        ("to[**Hospital**]for care", "to for care"),
        ("hyper\xadten\u200bsion\xa0and\u2028more\x00text", "hypertension and more text"),
    ],
)
def test_clean_paragraph_removes_marks_and_invisible_characters(raw, cleaned):
    assert clean_paragraph(raw) == cleaned
