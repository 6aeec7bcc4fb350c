import json

import pytest

from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.vocab import Vocabulary

HTML_TOKENS = ("<script>window.ran=1</script>", "</code><img/src=x/onerror=window.ran=1>")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    common = (*SPECIAL_TOKENS, "gastr", "neural", "##gia", "and", ".", "##it", "##is", *HTML_TOKENS)
    for name, extra_tokens in {"stock": (), "<b>medical": ("##itis", "neuralgia")}.items():
        (directory / name).mkdir()
        save_vocabulary(Vocabulary((*common, *extra_tokens)), directory / name)
    (directory / "texts").mkdir()  # the page shows only words that three sources share
    for note_index in range(3):
        words = ["neuralgia" if index == note_index else "gastritis" for index in range(3)]
        (directory / "texts" / f"{note_index}.txt").write_text(" and ".join(words).capitalize() + ".\n")
    (directory / "gold.tsv").write_text("gastritis\tgastr @@itis\n")
    return directory


@pytest.fixture(scope="module")
def result(inputs, run_cli):
    arguments = ["--corpus", inputs / "texts", "--gold", inputs / "gold.tsv", "-o", inputs / "page.html"]
    return json.loads(run_cli("report", inputs / "stock", inputs / "<b>medical", *arguments, "--json").stdout)


def test_report_returns_metrics(result):
    rows = [
        (row["name"], row["tokens_per_word"], row["unused"], row["morpheme_f1"])
        for row in result["vocabularies"]
    ]
    assert rows == [("stock", 11 / 5, 2, 40), ("<b>medical", 8 / 5, 6, 100)]


def test_report_handles_single_vocabulary_and_never_overwrites(inputs, run_cli, tmp_path):
    command = ["report", inputs / "stock", "--corpus", inputs / "texts", "-o", tmp_path / "page.html"]
    run_cli(*command)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Words split most" in page
    assert "Morpheme F1" not in page
    assert str(inputs) not in page
    assert "--force" in run_cli(*command, code=1).stderr


@pytest.mark.slow
def test_page_renders_and_searches_in_chromium(inputs, result, open_page):
    page = open_page(inputs / "page.html")
    assert page.locator("#measures tbody th").all_inner_texts() == ["stock", "<b>medical"]
    assert "1.600" in page.locator("#measures .best").all_inner_texts()
    stock, medical = (
        bar.bounding_box()["width"] for bar in page.locator("figure").first.locator("rect").all()
    )
    assert medical / stock == pytest.approx(8 / 11, abs=0.01)

    visible_words = page.locator("#words tbody th:visible")
    assert visible_words.all_inner_texts() == ["gastritis", "neuralgia"]
    for query, words in {"NEUR": ["neuralgia"], "##itis": ["gastritis"], "(": []}.items():
        page.fill("#search", query)
        assert visible_words.all_inner_texts() == words
        assert page.inner_text("#match-count") == str(len(words))

    assert set(HTML_TOKENS) <= set(page.locator("details code").all_text_contents())
    assert page.evaluate("window.ran") is None
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
