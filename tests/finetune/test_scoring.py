import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings, score
from vocabkit.finetune.data.examples import LabelRow
from vocabkit.finetune.data.source import Source
from vocabkit.finetune.data.submissions import read_label_rows
from vocabkit.finetune.metrics.scoring import compute_scores
from vocabkit.finetune.tasks import TASKS
from vocabkit.io.tables import write_table

QA_TRUTH = "Eval_Scripts/data/QA_testSet_ground_truth_round_2.txt"
QA_LABELED = "MEDIQA_Task3_QA/MEDIQA2019-Task3-QA-TestSet-wLabels.xml"


@pytest.fixture
def score_files(tmp_path):
    def run(task, submission, truth):
        for name, content in (("submission.csv", submission), ("truth.csv", truth)):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return score(task, tmp_path / "submission.csv", tmp_path / "truth.csv")

    return run


@pytest.mark.parametrize("truth", [QA_TRUTH, QA_LABELED])
@pytest.mark.parametrize(
    ("accepted", "expected"),
    [
        (99, (0.5167118338, 0.3149635036, 0.895, 0.5167118338)),
        (3, (0.5980126468, 0.2570093458, 0.8855555556, 0.6420581655)),
    ],
)
@pytest.mark.slow
def test_qa_matches_official_evaluator(mediqa, tmp_path, run_cli, truth, accepted, expected):
    answers = TASKS["qa"].read_examples(
        Source(mediqa / "MEDIQA_Task3_QA/MEDIQA2019-Task3-QA-TestSet.xml"), FinetuneSettings()
    )
    lines = [f"{item.question_id},{item.id},{int(item.given_rank <= accepted)}\n" for item in answers]
    (tmp_path / "qa.csv").write_text("".join(lines))
    scores = json.loads(
        run_cli("score", "qa", tmp_path / "qa.csv", "--truth", mediqa / truth, "--json").stdout
    )
    for name, value in zip(("accuracy", "spearman", "mrr", "precision"), expected, strict=True):
        assert scores[name] == pytest.approx(value, abs=1e-9)
        assert scores["intervals"][name][0] < value < scores["intervals"][name][1]
    assert (scores["groups"], scores["majority"]["score"]) == (150, pytest.approx(0.5167118338))


@pytest.mark.slow
def test_reversed_truth_distinguishes_official_spearman_from_rank_correlation(mediqa):
    truth = read_label_rows(TASKS["qa"], Source(mediqa / QA_TRUTH), FinetuneSettings())
    scores = compute_scores(TASKS["qa"], truth[::-1], truth)
    assert scores.spearman == pytest.approx(-0.3948, abs=5e-5)
    assert scores.rank_correlation == -1


def test_qa_correlations_match_scipy():
    from scipy.stats import spearmanr

    ids = [f"Answer{number}" for number in range(1, 13)]
    submitted, true = random.Random(1).sample(ids, 12), random.Random(2).sample(ids, 12)
    scores = compute_scores(
        TASKS["qa"], *([LabelRow(item, "correct", "1") for item in order] for order in (submitted, true))
    )
    spelling = [[sorted(ids).index(item) for item in order] for order in (submitted, true)]
    assert scores.spearman == pytest.approx(spearmanr(*spelling)[0])
    assert scores.rank_correlation == pytest.approx(spearmanr(range(12), list(map(true.index, submitted)))[0])


def test_qa_ranks_rejected_answers_and_counts_every_question(score_files):
    truth = "1,a,1\n1,b,0\n1,c,0\n2,d,1\n3,e,0\n"
    scores = score_files("qa", "1,b,0\n1,c,1\n1,a,1\n3,e,0\n", truth)
    assert (scores.mrr, scores.precision, scores.accuracy) == (pytest.approx(1 / 9), 0.5, 0.6)
    assert scores.missing == ("2,d",)


def test_qa_scores_submission_of_zeros(score_files):
    scores = score_files("qa", "1,a,0\n1,b,0\n", "\ufeffquestion_id,answer_id,label\n1,a,1\n1,b,0\n")
    assert (scores.accuracy, scores.precision, scores.mrr, scores.spearman, scores.count) == (0.5, 0, 0, 0, 2)


def test_first_duplicate_counts_and_unmatched_ids_are_reported(score_files, run_cli, tmp_path):
    scores = score_files("rqe", "1,0\n1,1\n2,1\n9,1\n", "1,1\n2,1\n3,0\n4,0\n")
    assert (scores.accuracy, scores.duplicates) == (0.25, 1)
    assert (scores.missing, scores.unknown) == (("3", "4"), ("9",))
    output = run_cli("score", "rqe", tmp_path / "submission.csv", "--truth", tmp_path / "truth.csv").stdout
    assert "wrong: 2 (3; 4)" in output
    assert "unknown to the truth: 1 (9)" in output


@pytest.mark.parametrize(
    "truth",
    [
        "\ufeffpair_id,label\r\na,entailment\r\nb,neutral\r\n",
        "My results\n\nPair ID;Label\na;Entailment\n;\nb; NEUTRAL ;\n",
        "label\tpair_id\nentailment\ta\nneutral\tb",
        'id,prediction\n"a","entailment"\n"b","neutral"\n'.encode("utf-16"),
        "id,premise,hypothesis,label\na,P,H,entailment\nb,P,I,neutral\nc,P,J,-\n",
    ],
)
def test_score_reads_truth_variants(score_files, truth):
    scores = score_files("nli", "a,entailment\nb,contradiction\n", truth)
    assert (scores.accuracy, scores.count) == (0.5, 2)


@pytest.mark.parametrize(
    ("submission", "message"),
    [
        ("1,2\n2,1\n", "line 1: '2'.*rqe"),
        ("1,1\n2\n", "line 2.*pair_id,label"),
        ("1,a,1\n", "line 1.*pair_id,label"),
        ("pair_id,label\n", "submission.csv"),
    ],
)
def test_invalid_submission_error_names_line(score_files, submission, message):
    with pytest.raises(VocabkitError, match=message):
        score_files("rqe", submission, "1,1\n")


@pytest.mark.slow
def test_official_truth_files_score_perfectly(mediqa):
    for task, name, count in (
        ("nli", "NLI_testSet_ground_truth", 405),
        ("qa", "QA_validationSet_ground_truth", 234),
    ):
        truth = mediqa / f"Eval_Scripts/data/{name}.txt"
        assert (score(task, truth, truth).accuracy, score(task, truth, truth).count) == (1, count)


def test_shared_premises_widen_interval(tmp_path, make_records, save_jsonl):
    data = make_records(30)
    (tmp_path / "truth.csv").write_text("".join(f"{item['pairID']},{item['gold_label']}\n" for item in data))
    (tmp_path / "half.csv").write_text(
        "".join(f"{item['pairID']},{item['gold_label']}\n" for item in data[:45])
    )
    files = ("nli", tmp_path / "half.csv", tmp_path / "truth.csv")
    alone, together = score(*files), score(*files, pairs=save_jsonl(tmp_path / "pairs.jsonl", data))
    assert (alone.resampled_by, together.resampled_by, together.groups) == ("pair", "premise", 30)
    (low, high), (wide_low, wide_high) = alone.intervals["accuracy"], together.intervals["accuracy"]
    assert wide_high - wide_low > 1.4 * (high - low)


def test_entity_f1_requires_exact_span_and_type():
    truth = [LabelRow("1", "B-A I-A O B-B B-A", group="g")]
    scores = compute_scores(TASKS["ner"], [LabelRow("1", "B-A O O B-B O")], truth)
    assert (scores.precision, scores.recall, scores.f1) == (0.5, 1 / 3, 0.4)


IDS = st.text("ab1=+@-',\"; .", min_size=1, max_size=5).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(IDS, IDS, st.sampled_from(["correct", "incorrect"])), min_size=1, max_size=5))
def test_submission_round_trips_without_formulas(tmp_path_factory, cells):
    path, rows = (
        tmp_path_factory.getbasetemp() / "round_trip.csv",
        [LabelRow(b, label, a) for a, b, label in cells],
    )
    write_table(
        path, (cells for _, cells in TASKS["qa"].format_submission([], rows, include_text=False).lines)
    )
    assert [
        (row.key, row.label) for row in read_label_rows(TASKS["qa"], Source(path), FinetuneSettings())
    ] == [(r.key, r.label) for r in rows]
    assert not any(
        line.lstrip('"').startswith(("=a", "@a", "+a", "-a")) for line in path.read_text().split("\n")
    )


@pytest.mark.parametrize(
    "header", ["id,label,prediction", "ID,Gold Label,label", "id,label,y_pred", "id,truth,Predicted label"]
)
def test_table_with_both_labels_gives_each_side_its_column(score_files, header):
    table = f"{header}\na,1,0\nb,0,1\nc,1,1\nd,0,1\n"
    assert (
        score_files("rqe", table, "a,1\nb,0\nc,1\nd,0\n").accuracy
        == score_files("rqe", table, table).accuracy
        == 0.25
    )


def test_ambiguous_prediction_columns_are_rejected(score_files):
    assert score_files("rqe", "id,pred,pred_prob\na,1,0\n", "a,1\n").accuracy == 1
    with pytest.raises(VocabkitError, match=r"pred_a.*pred_b"):
        score_files("rqe", "id,pred_a,pred_b\na,1,0\n", "a,1\n")


def test_ids_converted_to_numbers_are_matched(score_files):
    assert score_files("rqe", "5.0,1\n7,0\n1.2E+01,1\n", "5,1\n007,0\n12,1\n").accuracy == 1
    assert score_files("rqe", "7.0,1\n07,0\n", "7,1\n07,0\n").unknown == ("7.0",)


def test_unknown_answer_lowers_only_precision_and_rank(score_files):
    scores = score_files("qa", "1,z,1\n1,a,1\n", "1,a,1\n")
    assert (scores.accuracy, scores.precision, scores.mrr, scores.count) == (1, 0.5, 0.5, 1)


def test_empty_ner_submission_is_rejected(score_files):
    with pytest.raises(VocabkitError, match=r"submission\.csv"):
        score_files("ner", "", "Give O\nzinc B-Drug\n")
