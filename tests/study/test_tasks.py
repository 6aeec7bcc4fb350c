"""Named and zero-shot tasks, arms without pretraining, other tokenizer families, and dry runs."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from transformers import AutoTokenizer

from vocabkit import VocabkitError
from vocabkit.embeddings import AdaptSettings, evaluate
from vocabkit.privacy.contamination import write_training_hashes
from vocabkit.resources import RESOURCES
from vocabkit.settings import apply_overrides, to_builtins
from vocabkit.study import Arm, Study, plan_study, study
from vocabkit.study.inputs import assign_inputs
from vocabkit.terminology import read_terminology
from vocabkit.vocab import InjectSettings

pytestmark = pytest.mark.slow

SAMPLE = RESOURCES / "sample"
TERMS = {
    **{f"the {word}": f"a {word}" for word in ("day", "year", "group", "trial", "result")},
    "nephritis": "kidney swelling",
    "hepatitis": "liver swelling",
    "gastrectomy": "stomach removal",
    "neuralgia": "nerve pain",
    "the patient": "a patient",
    "in the study": "the study",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    (directory / "sets" / "terms").mkdir(parents=True)
    for name, header, rows in (
        ("sets/terms/queries.tsv", "text\tids", [f"{term}\t{n}" for n, term in enumerate(TERMS)]),
        ("sets/terms/concepts.tsv", "id\tname", [f"{n}\t{name}" for n, name in enumerate(TERMS.values())]),
        (
            "sets/rated.tsv",
            "text1\ttext2\tscore",
            [f"{a}\t{b}\t{n}" for n, (a, b) in enumerate(TERMS.items())],
        ),
        ("notes.csv", "text,label", [f"{a} and {b},{len(a) % 2}" for a in TERMS for b in TERMS.values()]),
        ("affixes.txt", "nephr/o\tkidney", ["hepat/o\tliver", "-itis\tinflammation", "-algia\tpain"]),
    ):
        (directory / name).write_text("\n".join([header, *rows]) + "\n")
    return directory


def make_settings(model, data, **changes):
    return Study(
        seeds=(1, 2),
        finetune={"epochs": 1, "max_length": 64},
        tasks={
            "zero": {"kind": "evaluate", "data": str(data / "sets")},
            "ner-4": {"kind": "ner", "max_train": 4, "data": str(SAMPLE / "ner")},
            "ner-8": {"kind": "ner", "max_train": 8, "data": str(SAMPLE / "ner")},
            "$own_labels$": {"kind": "classify", "data": str(data / "notes.csv")},
        },
        arms={
            "stock": Arm(model=str(model)),
            "<b>affixes": Arm(
                model=str(model),
                inject=InjectSettings(affixes=(str(data / "affixes.txt"),)),
                adapt=AdaptSettings(init="subpiece"),
            ),
        },
        **changes,
    )


@pytest.fixture(scope="module")
def finished_study(toy_model, data, tmp_path_factory):
    output = tmp_path_factory.mktemp("finished")
    return output, study(make_settings(toy_model("roberta", "sentence_vector"), data), output)


def test_all_task_kinds_run_without_corpus(finished_study, data):
    output, result = finished_study
    assert not result.failures
    assert {name: (task.measure, task.training_examples > 0) for name, task in result.tasks.items()} == {
        "zero/rated": ("spearman", False),
        "zero/terms": ("top1", False),
        "ner-4": ("f1", True),
        "ner-8": ("f1", True),
        "$own_labels$": ("accuracy", True),
    }
    assert result.comparisons == 5 and len(list(output.glob("steps/evaluate-*"))) == 2
    for entry in evaluate([arm.model for arm in result.arms], data / "sets").sets:
        means = [arm.tasks[f"zero/{entry.name}"].test.mean for arm in result.arms]
        assert means == pytest.approx([score.metrics[entry.measure] for score in entry.scores])


def test_changed_examples_match_transformers_tokenization(finished_study, data):
    stock, affixes = finished_study[1].arms
    before, after = (AutoTokenizer.from_pretrained(arm.model) for arm in (stock, affixes))
    is_changed = [before.tokenize(term) != after.tokenize(term) for term in TERMS]
    changed = affixes.tasks["zero/terms"].changed
    assert 1 < changed.cases == sum(is_changed) < len(TERMS)
    (entry,) = evaluate([stock.model, affixes.model], data / "sets" / "terms").sets
    assert changed.difference.mean == pytest.approx(entry.scores[1].gains_on_changed["top1"].mean)
    assert -1 <= affixes.tasks["zero/rated"].changed.score <= 1
    assert affixes.tasks["$own_labels$"].changed and not stock.tasks["zero/terms"].changed


def test_charts_have_axis_titles_and_escaped_names(finished_study):
    texts = [
        list(ElementTree.parse(file).getroot().itertext()) for file in finished_study[0].glob("charts/*.svg")
    ]
    assert len(texts) == 5
    assert all(
        {"Arm", "Difference from the baseline (points)", "<b>affixes"} <= set(values) for values in texts
    )
    assert any("$own_labels$ accuracy" in values for values in texts)
    assert "<b>" not in (finished_study[0] / "report.html").read_text()


def test_arm_may_adapt_without_pretraining(toy_model, data, tmp_path):
    model = str(toy_model("bert", "sentence_vector"))
    arms = {
        "stock": Arm(model=model),
        "meanings": Arm(model=model, adapt=AdaptSettings(init="meaning", effort=0.002), use_corpus=False),
        "phrases": Arm(model=model, adapt=AdaptSettings(shorten=10, effort=0.002)),
    }
    settings = apply_overrides(Study(arms=arms, tasks={"matching": {}}), {"split.splitter": "fast"})
    result = study(settings, tmp_path, corpus=SAMPLE / "articles", data=data / "sets" / "terms")
    stock, meanings, phrases = result.arms
    assert not result.failures and meanings.tasks["matching"].changed
    assert phrases.tokens_per_word < stock.tokens_per_word
    assert meanings.steps == ("adapt (meaning): init=meaning, effort=0.002",)


def test_comparison_excludes_examples_seen_by_any_arm(toy_model, data, tmp_path):
    stock = toy_model("roberta", "sentence_vector")
    arms = {"stock": Arm(model=str(stock)), "trained": Arm(model=str(shutil.copytree(stock, tmp_path / "m")))}
    concepts = read_terminology(data / "sets/terms/concepts.tsv").concepts
    rows = [f"{a} and {b},{len(a) % 2}" for a in TERMS for b in TERMS.values()]
    (tmp_path / "notes").mkdir()
    for split, values in ("train", rows[:40]), ("dev", rows[40:60]), ("test", rows[:5] + rows[60:]):
        (tmp_path / "notes" / f"{split}.csv").write_text("\n".join(["text,label", *values]))
    tasks = {"matching": {"data": str(data / "sets/terms")}}

    write_training_hashes(tmp_path / "m", concepts=concepts[:4])
    classify = {"data": str(tmp_path / "notes"), "epochs": 1, "max_length": 64}
    result = study(Study(arms=arms, seeds=(1, 2), tasks=tasks | {"classify": classify}), tmp_path / "out")
    assert [(task.cases, task.seen_cases) for task in result.tasks.values()] == [(7, 4), (61, 5)]
    credits = [
        outcome.credit for outcome in evaluate([stock], data / "sets/terms").sets[0].scores[0].outcomes
    ]
    entry = result.arms[0].tasks["matching"]
    assert (entry.seen.mean, entry.test.mean) == pytest.approx((sum(credits[:4]) / 4, sum(credits[4:]) / 7))
    assert result.arms[0].tasks["classify"].seen
    assert "4 examples of matching were seen in training, so the other 7 decide." in result.findings

    write_training_hashes(tmp_path / "m", concepts=concepts)
    entry = study(Study(arms=arms, tasks=tasks), tmp_path / "out").arms[1].tasks["matching"]
    assert entry.seen and entry.test is entry.difference is None


def test_report_labels_train_split_as_train(toy_model, tmp_path):
    (tmp_path / "beir" / "qrels").mkdir(parents=True)
    for name, text in ("corpus", "a sore kidney"), ("queries", "nephritis"):
        (tmp_path / "beir" / f"{name}.jsonl").write_text(json.dumps({"_id": name, "text": text}))
    (tmp_path / "beir/qrels/train.tsv").write_text("query-id\tcorpus-id\tscore\nqueries\tcorpus\t1\n")
    arms = {"stock": Arm(model=str(toy_model("roberta", "sentence_vector")))}
    study(Study(arms=arms, tasks={"retrieval": {}}), tmp_path / "out", data=tmp_path / "beir")
    report = (tmp_path / "out" / "results.md").read_text()
    assert "100.0 (train)" in report and "1 train examples" in report and "Test" not in report


def test_data_is_assigned_to_all_tasks_of_its_kind(data, tmp_path):
    model = {"a": Arm(model="org/model")}
    tasks = {"few": {"kind": "ner", "max_train": 4}, "all": {"kind": "ner"}, "matching": {}}
    for arguments in (SAMPLE / "ner", f"ner={SAMPLE / 'ner'}"):
        assigned = assign_inputs(
            Study(arms=model, tasks=tasks), [], [arguments, data / "sets" / "terms"]
        ).tasks
        assert [Path(values["data"]).name for values in assigned.values()] == ["ner", "ner", "terms"]
    tasks_with_data = {name: {"kind": "ner", "data": name} for name in ("diseases", "drugs")}
    with pytest.raises(VocabkitError, match="diseases or drugs"):
        assign_inputs(Study(arms=model, tasks=tasks_with_data), [], [SAMPLE / "ner"])


def test_dry_run_estimates_only_unfinished_steps(finished_study, toy_model, data, tmp_path):
    settings = make_settings(toy_model("roberta", "sentence_vector"), data)
    plan = plan_study(settings, tmp_path)
    assert not plan.refusals and plan.seconds > 0 == plan_study(settings, finished_study[0]).seconds
    assert plan.smallest_differences.keys() == finished_study[1].tasks.keys()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"arms.stock.model": "./absent"}, "arms.stock: ./absent"),
        ({"arms.stock.model": "weightless"}, "/weightless: "),
        ({"arms.stock.glossary": "absent.obo"}, "absent.obo"),
        ({"arms.stock": {"model": "decoder", "adapt": {"init": "meaning"}}}, "gpt2"),
        ({"arms.<b>affixes.inject.affixes": ["absent.txt"]}, "absent.txt"),
        ({"arms.<b>affixes.inject.segmenter": "wordpiece"}, "wordpiece"),
        ({"finetune.max_length": 4000}, "max_length of ner-4"),
        ({"tasks.ner-4.data": "unreadable.conll"}, "tasks.ner-4: "),
    ],
)
def test_dry_run_rejects_invalid_arm_or_task(
    toy_model, data, tmp_path, monkeypatch, run_cli, change, expected
):
    monkeypatch.chdir(tmp_path)
    model = toy_model("roberta", "sentence_vector")
    shutil.copytree(model, "weightless", ignore=shutil.ignore_patterns("*.safetensors"))
    shutil.copytree(model, "decoder")
    Path("decoder/config.json").write_text('{"model_type": "gpt2"}')
    Path("unreadable.conll").write_text("\n")
    Path("study.json").write_text(
        json.dumps(to_builtins(apply_overrides(make_settings(model, data), change)))
    )
    assert expected in run_cli("study", "study.json", "-o", "out", "--dry-run", code=1).stderr
    assert not Path("out").exists()


def test_short_study_plans_five_arms(data, tmp_path):
    arguments = [f"matching={data / 'sets/terms'}", f"ner={SAMPLE / 'ner'}", f"classify={data / 'notes.csv'}"]
    plan = plan_study("short", tmp_path, corpus=SAMPLE / "articles", data=arguments)
    assert (plan.refusals, plan.warnings) == ((), ("retrieval is left out: pass --data retrieval=PATH",))
    adapted = [step.detail for step in plan.steps if step.kind == "adapt"]
    assert adapted == ["keep", "distill", "meaning", "distill, 20% shorter"]
    assert sum(step.kind == "finetune" for step in plan.steps) == 5 * 4 * 3
