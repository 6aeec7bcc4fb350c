import pytest
from msgspec.structs import replace

from vocabkit.study.publish import render_latex, render_markdown
from vocabkit.study.results import ArmResult, Difference, MeanScore, StudyResult, TaskScores, TaskSummary
from vocabkit.study.summary import build_result_tables, describe_findings


def make_arm(name, change=None, margin=0.04):
    score = MeanScore(mean=0.6 + (change or 0), low=0.55, high=0.7, by_seed=())
    difference = change and Difference(mean=change, low=0, high=0, margin=margin, real=abs(change) > margin)
    return ArmResult(
        name=name,
        model="",
        tokens_per_word=None,
        bits_per_character=None,
        bits_difference=None,
        training_seconds=0,
        losses=(),
        tasks={"qa": TaskScores(dev=score, test=score, difference=difference, runs=())},
    )


def make_result(*arms, majority=0.5, split="test"):
    return StudyResult(
        title="",
        note="",
        baseline="stock",
        seeds=(1, 2, 3),
        comparisons=len(arms),
        tasks={
            "qa": TaskSummary(
                measure="accuracy", cases=1107, majority=majority, split=split, training_examples=100
            )
        },
        arms=(make_arm("stock"), *arms),
        warnings=(),
        failures=(),
    )


def test_findings_list_only_significant_differences_best_first():
    assert describe_findings(
        make_result(make_arm("bad", -0.06), make_arm("insignificant", 0.03), make_arm("good", 0.05))
    ) == (
        "good is significantly better than stock on QA (+5.0 points), and significantly worse on no task.",
        "bad is significantly worse than stock on QA (-6.0 points).",
        "A difference below about 4.0 points could not have been shown.",
    )
    assert (
        describe_findings(make_result(make_arm("bad", -0.06)))[0]
        == "No arm is significantly better than stock on QA."
    )


def test_findings_limit_described_arms():
    assert (
        len(describe_findings(make_result(*(make_arm(f"arm {number}", 0.05) for number in range(50))))) == 6
    )


def test_findings_report_underpowered_and_unlearned_tasks():
    assert describe_findings(make_result(make_arm("insignificant", 0.03, margin=1.0), majority=0.58)) == (
        "No arm is significantly better or worse than stock on QA.",
        "There are too few examples or seeds to show any likely difference on QA.",
        "No arm clearly beats always predicting the most frequent label on QA.",
    )


@pytest.mark.parametrize(("split", "cells"), [("dev", ["50.0", None]), ("test", [None, "50.0"])])
def test_majority_baseline_is_in_column_of_compared_split(split, cells):
    table = build_result_tables(make_result(make_arm("good", 0.05), split=split))[1]
    assert table.header[1:3] == ["Dev", "Test"] and list(table.rows[-1][1:3]) == cells


def test_captions_describe_their_tables():
    bits = MeanScore(mean=1.5, low=1.4, high=1.6, by_seed=())
    latex = render_latex(make_result(replace(make_arm("good", 0.05), bits_per_character=bits)))
    summary, task, language = (line for line in latex.splitlines() if line.startswith(r"\caption"))
    assert "intervals" not in summary
    assert "3 seeds" in task and "1,107 test examples" in task
    assert "percent" not in language and "seeds" not in language


def test_markdown_and_latex_escape_arm_names():
    result = make_result(make_arm(r"a|b_\input{x} <i>", 0.05))
    assert r"| a\|b\_\\input{x} \<i\> |" in render_markdown(result)
    assert r"a\textbar{}b\_\textbackslash{}input\{x\} \textless{}i\textgreater{} &" in render_latex(result)


def test_summary_emphasizes_baseline_and_significant_cells():
    table = build_result_tables(make_result(make_arm("good", 0.05), make_arm("similar", 0.01)))[0]
    assert table.header == ["Arm", "QA accuracy"]
    assert (list(table.highlighted_rows), table.bold_cells) == ([0], {(1, 1)})
