import json
from statistics import fmean

import pytest

from vocabkit import VocabkitError
from vocabkit.embeddings import evaluate
from vocabkit.linking import DEFAULT_MIN_CONFIDENCE, Linker, index, read_coded_mentions

pytestmark = pytest.mark.slow

CONCEPTS = {"D1": "marsh fever", "D2": "glass knee", "D3": "amber rash", "D4": "night tremor"}
TEXT = "Marsh fever (MF) hurts. MF, bog chill, glass knee, glass knee, amber rash, salt cough and zinc."
MENTIONS = [
    ("Marsh fever", "Disease", "D1"),
    ("MF", "Disease", "D1"),
    ("bog chill", "Disease", "D1"),
    ("glass knee", "Disease", "D2"),
    ("glass knee", "Disease", "D2"),
    ("amber rash", "Disease", "D3|D4"),
    ("salt cough", "Disease", "D9"),
    ("zinc", "Chemical", "D8"),
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory, toy_model):
    directory = tmp_path_factory.mktemp("linked")
    lines, end = [f"1|t|{TEXT}", "1|a|None."], 0
    for text, kind, ids in MENTIONS:
        end = (start := TEXT.index(text, end)) + len(text)
        lines.append(f"1\t{start}\t{end}\t{text}\t{kind}\t{ids}")
    (directory / "gold.pubtator").write_text("\n".join(lines))
    (directory / "terms.tsv").write_text("id\tname\n" + "".join(f"{k}\t{v}\n" for k, v in CONCEPTS.items()))
    (directory / "coded.tsv").write_text("text\tids\nbog chill\tD1\n")
    model = toy_model("bert", "sentence_vector")
    index(model, directory / "terms.tsv", directory / "index", examples=directory / "coded.tsv")
    return directory


def test_index_is_scored_like_link_with_its_terminology(directory, toy_model):
    (dataset,) = evaluate(
        [directory / "index", toy_model("bert", "sentence_vector")], directory / "gold.pubtator"
    ).sets
    score = dataset.scores[0]
    assert [outcome.credit for outcome in score.outcomes] == [1, 1, 1, 1, 1, 0]  # half a composite is wrong
    assert (dataset.left_out, dataset.seen_count) == (2, 1)
    assert (score.metrics["top1"], score.seen_metrics["top1"]) == (4 / 5, 1)
    assert (
        set(dataset.scores[1].gains) == {"top1", "top5"} and dataset.baselines[0].model == "character TF-IDF"
    )
    linking = score.linking
    assert (linking.mentions, linking.unanswerable, linking.accuracy) == (6, 1, 5 / 6)
    assert (linking.distinct_unseen, linking.distinct_unseen_accuracy) == (4, 3 / 4)
    assert (linking.curve[0].precision, linking.curve[0].recall) == (5 / 7, 5 / 6)

    diseases = list(read_coded_mentions(directory / "gold.pubtator"))[:-1]
    links = Linker.load(directory / "index").link(diseases)
    coded_links = [(link, mention) for link, mention in zip(links, diseases, strict=True) if link.concept_ids]
    assert (linking.default.min_confidence, linking.default.links) == (
        DEFAULT_MIN_CONFIDENCE,
        len(coded_links),
    )
    assert linking.default.precision == fmean(
        link.concept_ids == mention.ids for link, mention in coded_links
    )


def test_command_reports_index_and_rejects_similarity_dataset(directory, tmp_path, run_cli):
    command = ["evaluate", directory / "index", "--data", directory / "gold.pubtator"]
    assert "accuracy 83.3 over all 6 mentions" in run_cli(*command, "-o", tmp_path / "page.html").stdout
    assert "Precision against recall" in (tmp_path / "page.html").read_text()
    assert json.loads(run_cli(*command, "--json").stdout)["sets"][0]["scores"][0]["linking"]["mentions"] == 6
    (tmp_path / "pairs.tsv").write_text("a\tb\t1\nc\td\t2\n")
    with pytest.raises(VocabkitError, match=r"index.*pairs"):
        evaluate(directory / "index", tmp_path / "pairs.tsv")
