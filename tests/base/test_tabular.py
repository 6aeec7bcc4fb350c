"""Results as tables and as paths."""

import json
import sys

import msgspec
import pytest

from vocabkit import VocabkitError
from vocabkit.report import report
from vocabkit.resources import RESOURCES
from vocabkit.study import StudyPlan, StudyResult
from vocabkit.study.results import PlannedStep
from vocabkit.tabular import MAX_DISPLAYED_ROWS, TabularResult
from vocabkit.vocab import (
    InjectSettings,
    SegmentResult,
    build_vocab,
    convert,
    inject,
    load_vocabulary,
    overlap,
    segment,
)
from vocabkit.vocab.results import SegmentedWord


class Records(TabularResult, msgspec.Struct, frozen=True):
    records: list

    def to_records(self):
        return self.records


def test_html_escapes_headers_and_cells():
    html = Records([{"<b>": "<script>", "score": 1 / 3, "low": None}])._repr_html_()
    assert "<th>&lt;b&gt;</th>" in html
    assert "<td>&lt;script&gt;</td><td>0.3333</td><td></td>" in html


def test_html_is_truncated_and_dataframe_is_complete():
    result = Records([{"index": index} for index in range(500)])
    assert result._repr_html_().count("<td>") == MAX_DISPLAYED_ROWS
    assert "500" in result._repr_html_()
    assert result.to_pandas()["index"].tolist() == list(range(500))


def test_missing_pandas_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(VocabkitError, match="pandas"):
        Records([]).to_pandas()


def test_injection_is_a_table_and_a_path(toy_model, tmp_path):
    result = inject(toy_model(), tmp_path / "medical", InjectSettings(morphemes=5))
    table, ids = result.to_pandas(), load_vocabulary(result).ids
    assert table["id"].tolist() == [ids[token] for token in table["token"]] != []
    (pair,) = overlap([toy_model(), result]).to_records()
    assert (pair["second"], pair["share_of_first"]) == (str(tmp_path / "medical"), 1.0)
    (row,) = segment("nephralgia", [result]).to_records()
    assert row["token_count"] == len(load_vocabulary(result).cut("nephralgia"))
    assert row["morphemes"] == "nephr + algia"


def test_new_vocabulary_is_a_path_that_json_and_manifest_omit(run_cli, tmp_path):
    pieces, corpus = tmp_path / "pieces.vocab", RESOURCES / "sample" / "articles"
    pieces.write_text("<unk>\t0\n\u2581pain\t-1\nitis\t-2\n", "utf-8")
    built = build_vocab(corpus, tmp_path / "built", {"size": 600}, workers=1)
    for result in built, convert(pieces, tmp_path / "converted"):
        assert len(load_vocabulary(result)) == result.size
        assert "output" not in json.loads((result.output / "manifest.json").read_text())["results"]
    for arguments in ("convert", pieces), ("build-vocab", corpus, "--size", 600, "--workers", 1):
        assert "output" not in json.loads(run_cli(*arguments, "-o", tmp_path / arguments[0], "--json").stdout)


def test_report_has_a_row_for_each_vocabulary(toy_model, tmp_path):
    result = report([toy_model()], RESOURCES / "sample" / "general.txt", tmp_path / "report.html")
    assert result.to_pandas()["tokens_per_word"].tolist() == [result.vocabularies[0].tokens_per_word]


def test_segmentation_without_vocabularies_keeps_its_words():
    (row,) = SegmentResult((), (SegmentedWord("pain", {}, ()),)).to_records()
    assert (row["word"], row["token_count"]) == ("pain", None)


@pytest.mark.slow
def test_probe_has_a_row_for_each_estimate(toy_model):
    from vocabkit.embeddings import ProbeSettings, probe

    result = probe([toy_model()] * 2, RESOURCES / "sample" / "general.txt", ProbeSettings(words=50))
    values = result.to_pandas().groupby("metric")["value"].apply(list)
    assert values["bits_per_character"] == [model.bits_per_character.value for model in result.models]
    assert values["difference"] == [pytest.approx(0)]


def test_study_has_a_row_for_each_arm_and_task():
    score = {"mean": 0.75, "low": None, "high": None, "by_seed": [0.75]}
    difference = {"mean": 0.25, "low": 0.1, "high": 0.4, "margin": 0.15, "real": True}
    arm = {"name": "medical", "model": "", "tokens_per_word": None, "training_seconds": 0, "losses": []}
    arm |= {"bits_per_character": score | {"mean": 2.0}, "bits_difference": None}
    arm["tasks"] = {"nli": {"dev": score, "test": None, "difference": difference, "runs": []}}
    fields = {"title": "", "note": "", "baseline": "stock", "seeds": [1], "comparisons": 1, "arms": [arm]}
    fields |= {"tasks": {"nli": {"measure": "accuracy", "cases": 4, "majority": None}}}
    table = msgspec.convert(fields | {"warnings": [], "failures": []}, StudyResult).to_pandas()
    assert table["measure"].tolist() == ["bits_per_character", "accuracy"]
    assert table["score"].tolist() == [2.0, 0.75]
    assert table.loc[1, ["task", "difference", "significant"]].tolist() == ["nli", 0.25, True]


def test_plan_has_a_row_for_each_step():
    step = PlannedStep(kind="split", detail="", arms=("a", "b"), folder="split", finished=False, seconds=1.5)
    table = StudyPlan(steps=(step,), warnings=()).to_pandas()
    assert table[["kind", "arms", "seconds"]].values.tolist() == [["split", "a, b", 1.5]]


def test_wrong_output_type_names_parameter(tiny_bert):
    with pytest.raises(VocabkitError, match=r"^output: .*int"):
        inject(tiny_bert, 5)
