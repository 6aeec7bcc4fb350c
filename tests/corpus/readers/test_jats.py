import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.corpus.markup.citations import CLOSE, MARK, OPEN, drop_citations
from vocabkit.corpus.markup.elements import TREATMENTS, Treatment
from vocabkit.corpus.metadata import parse_license


def format_citation(text):
    return f'<xref ref-type="bibr">{text}</xref>'


def to_mathml(markup):
    return f"<mml:math>{markup.replace('<', '<mml:').replace('<mml:/', '</mml:')}</mml:math>"


def to_tex(source):
    return rf"<tex-math>\documentclass{{minimal}}\begin{{document}}$${source}$$\end{{document}}</tex-math>"


X_BAR = "<mover><mi>x</mi><mo>¯</mo></mover>"
TABLE = "<table><tr><td>12</td><td>34</td></tr></table>"
LATEX = r"<tex-math>\documentclass{minimal}\begin{document}x\end{document}</tex-math>"

PARAGRAPHS = {
    f"cancer<sup>{format_citation(3)}</sup> recurs": ["cancer recurs"],
    f"recurs [{format_citation(1)},{format_citation(2)}].": ["recurs."],
    f"recurs {format_citation('[1]')}–{format_citation('[4]')}, often": ["recurs, often"],
    f"recurs ({format_citation(1)}-{format_citation(4)}; see also {format_citation(7)}) often": [
        "recurs often"
    ],
    f"cancer{format_citation(3)}recurs": ["cancer recurs"],
    f"It recurs.<sup>{format_citation(3)},4</sup>They agree.": ["It recurs.", "They agree."],
    "It recurs.<sup>12,13</sup> They agree.": ["It recurs.", "They agree."],
    f"as in Li et al. [{format_citation(3)}]. Pain fell.": ["as in Li et al.", "Pain fell."],
    f"the scale (SF-36 [{format_citation(3)}]) was used": ["the scale (SF-36) was used"],
    f"rates (45% {format_citation(3)}) rose": ["rates (45%) rose"],
    f"It recurs ({format_citation('Li et al., 2020')}; {format_citation('Wu, 2019')}).": ["It recurs."],
    f"It recurs (Li et al., {format_citation(2020)}; Wu and Ho, {format_citation('2019a')}).": ["It recurs."],
    f"the scale (SF-36; {format_citation('Ware, 1992')}) was used": ["the scale (SF-36) was used"],
    f"as {format_citation('Li et al. (2020)')} found": ["as Li et al. (2020) found"],
    'see <xref ref-type="fig">Figure 2</xref>.': ["see Figure 2."],
    "m<sup>2</sup> of <italic>E. coli</italic>": ["m2 of E. coli"],
    "10<sup>6</sup> cells with <sup>14</sup>C": ["10^6 cells with 14C"],
    f"before{LATEX}after": ["before after"],
    f"uptake (<inline-formula>{LATEX}</inline-formula>) fell": ["uptake fell"],
    "the mean <mml:math><mml:mi>x</mml:mi></mml:math>, as before": ["the mean x, as before"],
    f"before{TABLE}after": ["before after"],
    f"It rose<table-wrap><label>1</label><caption><p>Doses.</p></caption>{TABLE}</table-wrap>and fell.": [
        "It rose and fell.",
        "Doses.",
    ],
    "We used:<list><list-item><p>rats</p></list-item><list-item><p>mice</p></list-item></list>then": [
        "We used:",
        "rats",
        "mice",
        "then",
    ],
    "p = 4×10<sup>−8</sup>, 2<sup>n+1</sup>, e<sup>-kt</sup>": ["p = 4×10^−8, 2^(n+1), e^-kt"],
    "<bold>10</bold><sup><italic>3</italic></sup>cells, 10\n<sup>4</sup> ml": ["10^3 cells, 10^4 ml"],
    f"5 × 10<sup>{format_citation(6)}</sup> cells in 2010<sup>{format_citation(6)}</sup>": [
        "5 × 10^6 cells in 2010"
    ],
    "the 10<sup>th</sup> CD4<sup>+</sup> p27<sup>Kip1</sup> Ca<sup>2+</sup>": ["the 10th CD4+ p27Kip1 Ca2+"],
    "SO<sub>4</sub><sup>2−</sup> in kg<sup>0.75</sup> by (a+b)<sup>2</sup>": ["SO4^2− in kg^0.75 by (a+b)^2"],
    "2<sup>1</sup>/<sub>2</sub> h, log<sub>10</sub>5, 101<sub>2</sub>": ["2 1/2 h, log10 5, 101_2"],
    f"at{to_mathml('<mi>β</mi><mo>=</mo><mfrac><mn>1</mn><mrow><mi>n</mi><mo>!</mo></mrow></mfrac>')}or": [
        "at β = 1/(n!) or"
    ],
    f"a ({to_mathml(X_BAR)}) of {to_mathml('<msup><mn>10</mn><mn>3</mn></msup>')}.": ["a (x̄) of 10^3."],
    f"a matrix ({to_mathml('<mtable><mtr><mtd><mn>1</mn></mtd></mtr></mtable>')}) was": ["a matrix was"],
    f"set <alternatives>{to_tex('γ')}{to_mathml('<mi>γ</mi>')}<inline-graphic/></alternatives> low": [
        "set γ low"
    ],
    f"set <inline-formula>{to_mathml('<mi>γ</mi>')}{to_tex('γ')}</inline-formula> low": ["set γ low"],
    "if " + to_tex(r"\lambda \le 2 \times 10^{-3}") + " or " + to_tex(r"\frac{1}{2}"): [
        "if λ ≤ 2 × 10^-3 or 1/2"
    ],
    "hyper<index-term><term>BP</term></index-term>tension": ["hypertension"],
    "was <strike>not</strike> given": ["was given"],
    "the <abbrev>BMI<def><p>body mass index</p></def></abbrev> rose": ["the BMI rose"],
    "by <name><surname>Li</surname><given-names>A</given-names></name>, once": ["by Li A, once"],
    "It rose<boxed-text><p>A box.</p></boxed-text>and fell.": ["It rose and fell.", "A box."],
    "A<fig><caption><p>One.</p></caption></fig>b<fig><caption><p>Two.</p></caption></fig>": [
        "A b",
        "One.",
        "Two.",
    ],
    "<def-list><def-item><term>BP</term><def><p>pressure</p></def></def-item></def-list>": ["BP pressure"],
    "Shown. <bold>DOI:</bold> <ext-link>http://dx.doi.org/10.1/x.4</ext-link>": ["Shown."],
    "Data are at doi:10.1/x.4": ["Data are at doi:10.1/x.4"],
    "one<break/>two<fn><p>A note.</p></fn> three<!-- <article> --> four": ["one two three four"],
    "TNF-&alpha; at 5&nbsp;mg &amp; IL-1&bgr; &lt; <![CDATA[a &b; </article>]]>": [
        "TNF-α at 5 mg & IL-1β < a &b; </article>"
    ],
}


def test_markup_is_converted_to_text(run_split, make_article):
    prolog = '<?xml version="1.0"?><!DOCTYPE article PUBLIC "-//NLM//DTD JATS//EN" "absent.dtd">'
    files = {
        f"{n}.xml": make_article(f"<p>Case {n}</p><p>{xml}</p>", prolog=prolog)
        for n, xml in enumerate(PARAGRAPHS)
    }
    assert [document[1:] for document in run_split(files).documents] == list(PARAGRAPHS.values())


def test_jats_keeps_only_prose_sections(run_split, make_article):
    meta = (
        "<title-group><article-title>The title</article-title></title-group>"
        "<contrib-group><contrib>Ann Author</contrib></contrib-group>"
        "<abstract><sec><title>Aim</title><p>First abstract.</p></sec></abstract>"
        "<abstract><p>Second.</p></abstract>"
    )
    body = (
        "<sec><label>1</label><title>Methods</title><p>The body.</p><supplementary-material><caption>"
        "<title>Protocol</title><p>(179 KB PDF)</p></caption>"
        "<media><caption><p>Click here.</p></caption></media>"
        "</supplementary-material><ref-list><ref>A cited work</ref></ref-list></sec>"
    )
    back = (
        "<back><ack><p>Thanks.</p></ack></back><floats-group><fig><caption><p>A caption.</p></caption></fig>"
        '</floats-group><sub-article article-type="referee-report"><body><p>Reject.</p></body></sub-article>'
        "<sub-article><body><p>A poster.</p></body></sub-article>"
    )
    assert run_split(make_article(body, meta=meta, back=back)).sentences == [
        *("The title", "Aim", "First abstract.", "Second.", "Methods", "The body."),
        *("Protocol", "A caption.", "A poster."),
    ]


def test_every_element_gets_its_single_treatment(run_split, make_article):
    tags = {tag: treatment for treatment, names in TREATMENTS.items() for tag in names.split()}
    assert len(tags) == sum(len(names.split()) for names in TREATMENTS.values())
    outcomes = {
        Treatment.INLINE: ["onetwothree"],
        Treatment.WORD: ["one two three"],
        Treatment.PARAGRAPH: ["one", "two", "three"],
        Treatment.FLOAT: ["one three", "two"],
        Treatment.DROPPED: ["one three"],
        Treatment.SPACE: ["one three"],
        Treatment.HIDDEN: ["onethree"],
    }
    expected = {tag.removeprefix("{*}"): outcomes[kind] for tag, kind in tags.items() if kind in outcomes}
    records = (make_article(f"<p>{tag}</p><p>one<{tag}>two</{tag}>three</p>") for tag in expected)
    assert {tag: rest for tag, *rest in run_split(b"<set>%s</set>" % b"".join(records)).documents} == expected


def test_jats_keeps_appendices_and_back_matter_methods(run_split, make_article):
    back = (
        "<back><sec><title>Funding</title><p>None.</p></sec>"
        "<sec><title>Online Methods</title><p>We cut.</p></sec>"
        "<app-group><app><p>More.</p><fig><caption><p>Once.</p></caption></fig></app></app-group></back>"
    )
    assert run_split(make_article("<p>Body.</p>", back=back)).sentences == [
        *("Body.", "Online Methods", "We cut.", "More.", "Once.")
    ]


def test_jats_selects_one_language(run_split, make_article):
    meta = (
        '<abstract><p>Resumo.</p></abstract><abstract xml:lang="fr"><p>Résumé.</p></abstract>'
        '<trans-abstract xml:lang="en"><p>Summary.</p></trans-abstract>'
    )
    translation = (
        '<sub-article article-type="translation" xml:lang="EN"><body><p>Body.</p></body></sub-article>'
    )

    def make_portuguese_article(back):
        return make_article("<p>Corpo.</p>", meta=meta, back=back).replace(
            b"<article>", b'<article xml:lang="pt">'
        )

    assert run_split(make_portuguese_article(translation)).sentences == ["Summary.", "Body."]
    assert run_split(make_portuguese_article("")).sentences == ["Resumo.", "Corpo."]
    assert run_split(make_portuguese_article(translation), language="de").sentences == ["Resumo.", "Corpo."]
    english = make_article("<p>Body.</p>", back=translation.replace("EN", "es").replace("Body", "Cuerpo"))
    assert (run_split(english).sentences, run_split(english, language="es").sentences) == (
        ["Body."],
        ["Cuerpo."],
    )


def test_xml_error_does_not_quote_text(run_split, make_article):
    files = {"a": make_article("<p><!-- Ann Secret -- is ill --></p>"), "b": make_article("<p>Fine.</p>")}
    (item,) = run_split(files).skipped
    assert item["place"].endswith("/a") and "Secret" not in item["cause"]


def test_article_set_skips_only_malformed_articles(run_split, make_article):
    unclosed = make_article("<p>Lost.</p>").removesuffix(b"</article>")
    members = [
        make_article("<p x:a='1'>One.</p>"),
        make_article("<p>Bad</b>"),
        unclosed,
        make_article("<p>Two.</p>"),
    ]
    corpus = run_split(b'<pmc-articleset xmlns:x="urn:x">' + b"\n".join(members) + b"</pmc-articleset>")
    assert corpus.documents == [["One."], ["Two."]]
    assert [item["place"][-10:] for item in corpus.skipped] == ["document 2", "document 3"]
    assert not corpus.result.cut_off


def test_jats_ignores_default_namespace(run_split, make_article):
    xml = make_article("<p>One.</p>").replace(
        b"<article>", b'<article xmlns="https://jats.nlm.nih.gov/ns/1.3/">'
    )
    assert run_split(b"<OAI-PMH><record>" + xml + b"</record></OAI-PMH>").sentences == ["One."]


def test_xml_uses_declared_encoding(run_split, make_article):
    xml = make_article("<p>Łódź.</p>", prolog='<?xml version="1.0" encoding="ISO-8859-2"?>')
    assert run_split(xml.decode().encode("iso-8859-2")).sentences == ["Łódź."]


def test_split_reads_real_jats(run_split, shared_data):
    corpus = run_split(shared_data / "formats" / "jats")
    assert (len(corpus.documents), corpus.skipped) == (5, [])
    text = "\n".join(corpus.sentences)
    assert not [trace for trace in ("\\documentclass", "[]", "[,", "()", "  ") if trace in text]
    assert {entry.licence[:5] for entry in corpus.entries} == {"CC-BY", "publi"}


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("http://creativecommons.org/licenses/by/4.0/ and the CC0 waiver for data", "CC-BY-4.0"),
        ("https://creativecommons.org/licenses/by-nc-nd/3.0", "CC-BY-NC-ND-3.0"),
        ("the Creative Commons Attribution Non-Commercial License", "CC-BY-NC"),
        ("CC BY-SA", "CC-BY-SA"),
        ("https://creativecommons.org/publicdomain/zero/1.0/", "CC0"),
        ("All rights reserved", "other"),
        ("", "unknown"),
    ],
)
def test_parse_license_returns_spdx_name(statement, name):
    assert parse_license(statement) == name


@given(st.lists(st.sampled_from([MARK, f"{OPEN}Li 2020{CLOSE}", "word ", " ", *"()[],;.–"]), max_size=30))
def test_drop_citations_keeps_every_word(pieces):
    cleaned = drop_citations("".join(pieces))
    assert cleaned.count("word") == pieces.count("word ")
    assert not {MARK, OPEN, CLOSE} & set(cleaned)
    assert "wordword" not in cleaned
