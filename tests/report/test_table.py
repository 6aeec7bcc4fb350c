from lxml import html

from vocabkit.report.table import MISSING, Table

MARKUP = "<b>a|b_c</b>\x1b[2J"
TABLE = Table(["model", "F1"], [[MARKUP, 0.5], ["stock", None]], title="R&D", caption="5% level")


def test_text_aligns_wide_characters():
    table = Table.from_columns({"word": ["肾炎", "gout"], "count": [1, None]})
    assert table.to_text().splitlines() == ["word  count", "肾炎  1", f"gout  {MISSING}"]


def test_text_escapes_control_characters():
    assert "\x1b" not in TABLE.to_text()


def test_markdown_escapes_cells():
    lines = TABLE.to_markdown().splitlines()
    assert lines[0] == r"## R\&D"
    assert lines[3:5] == ["| --- | ---: |", r"| \<b\>a\|b\_c\</b\>\\x1b\[2J | 0.5 |"]


def test_html_keeps_cells_as_text():
    page = html.fromstring(TABLE.to_html())
    assert not page.xpath("//b")
    assert page.xpath("//tbody//th/text()") == [r"<b>a|b_c</b>\x1b[2J", "stock"]


def test_latex_escapes_cells_and_caption():
    latex = TABLE.to_latex("tab:1")
    assert r"\textless{}b\textgreater{}a\textbar{}b\_c" in latex
    assert r"\caption{R\&D. 5\% level}" in latex


def test_drop_empty_columns_keeps_bold_cells():
    table = Table(["model", "dev", "test"], [["a", None, 1], ["b", None, 2]], bold_cells={(1, 2)})
    page = html.fromstring(table.drop_empty_columns().to_html())
    assert page.xpath("//thead//th/text()") == ["model", "test"]
    assert page.xpath("//td[contains(@class, 'best')]/text()") == ["2"]
