"""HTML and RTF in table cells and in-memory texts."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vocabkit.corpus import open_corpus
from vocabkit.corpus.documents import UnreadableError
from vocabkit.corpus.markup.richtext import strip_markup

SENTENCES = ["The café spot is 2 cm.", "BP <120 on <DATE>.", "No rash & no itch."]
CELLS = {
    "page": "<!DOCTYPE html><html><head><meta charset='latin-1'><title>Note</title><style>p > b {top: 0}"
    "</style></head><body><!-- <p>Draft.</p> --><p class=a>The café <b>spot</b>\n is 2&nbsp;cm.</p>"
    "<script>if (a < b) run();</script><p>BP <120 on <DATE>.<br/>No rash &amp; no itch.</p></body></html>",
    "word": '<P CLASS="MsoNormal"><FONT\nFACE="Arial">The caf&eacute; spot is 2 cm.<o:p></o:p></FONT><P>'
    '<![if !supportLists]>BP &lt;120 on <DATE>.<![endif]><SPAN style="display: none">Old.</SPAN><BR>'
    "No rash & no itch.",
    "table": "<table><tr><td>The café spot</td><td>is 2 cm.</td></tr><tr><td>BP <120 on <DATE>.</td></tr>"
    "</table>No rash & no itch.",
    "escaped": "&lt;p&gt;The café spot is 2 cm.&lt;/p&gt;BP &amp;lt;120 on &lt;DATE&gt;. No rash & no itch.",
    "nested": "<font size=2>" * 5000 + " ".join(SENTENCES),
    "rtf": r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}}{\*\generator Writer;}\b The caf\'e9 spot\b0  is 2"
    r" cm.\par BP <120\cell on <DATE>.\cell\row No rash \u38? no itch.\par}",
}


@pytest.mark.parametrize("name", CELLS)
def test_cell_gives_only_its_sentences(run_split, name):
    assert run_split({"notes.jsonl": json.dumps({"text": CELLS[name]}).encode()}).sentences == SENTENCES
    with open_corpus([{"text": CELLS[name]}]) as corpus:
        assert list(corpus.documents("all")) == [SENTENCES]


@pytest.mark.parametrize(
    "text",
    [
        "BP <120 and >80, a<b or n>3, R&D, x&para",
        "Seen on <DATE> at <TIME> in <ADDRESS> by <TITLE> [**Name**].",
        "<NAME>Jo</NAME> wrote to <jo@ward.org>\nabout {\\rtf files}.",
    ],
)
def test_plain_text_is_unchanged(text):
    assert strip_markup(text) == text
    assert strip_markup(f"Plan: <b>rest</b>\n{text}").endswith(text.replace("<NAME>Jo</NAME>", "Jo"))


def test_rtf_uses_its_code_page():
    assert strip_markup(r"{\rtf1\ansi\ansicpg1251 \'e1\'ee\'eb\'fc}") == "боль"


FRAGMENTS = [
    *("<p>", "</p>", "</html>", "<sup>", "</sub>", "<!--", "<a b=", "<", ">", "&#0;", "é", "\ud800", "\0"),
    *("{", "}", "\\u", "\\'", "\\bin", "\\ansicpg", "\\uc", "-", "99999999", "e9", " "),
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(["", "{\\rtf1"]), st.lists(st.sampled_from(FRAGMENTS), max_size=12))
def test_malformed_markup_gives_text_or_unreadable(prefix, fragments):
    try:
        assert "<p>" not in strip_markup(prefix + "".join(fragments)) or prefix
    except UnreadableError as error:
        assert "RTF" in str(error)
