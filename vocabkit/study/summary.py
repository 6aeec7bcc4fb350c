"""Summarize a study's result in sentences and tables, for the terminal and the report."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

from vocabkit import __version__
from vocabkit.report.table import Table
from vocabkit.study.results import ArmResult, Difference, MeanScore, StudyResult, TaskSummary
from vocabkit.study.tasks import TASK_ACRONYMS

_METRIC_NAMES = {
    "f1": "F1",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "spearman": "Spearman",
    "top1": "top-1 accuracy",
    "ndcg10": "nDCG@10",
}
_MAX_DESCRIBED_ARMS = 4
MAX_USEFUL_MARGIN = 0.5  # no plausible difference exceeds a larger margin
_SIGNIFICANCE_MARK = "*"

_Rows = Sequence[Sequence[str | None]]


def _format_task_name(task: str) -> str:
    """Return the name of `task`, in capitals if it is an acronym."""
    return task.upper() if task in TASK_ACRONYMS else task


def format_task_title(result: StudyResult, task: str) -> str:
    """Return the name of `task` with its metric, such as `NER F1`."""
    metric = result.tasks[task].measure
    return f"{_format_task_name(task)} {_METRIC_NAMES.get(metric, metric)}"


def describe_findings(result: StudyResult) -> tuple[str, ...]:
    """Return the conclusions of `result`, the most important first."""
    baseline = next((arm for arm in result.arms if arm.name == result.baseline), None)
    if baseline is None:
        return (f"Nothing could be compared, because the baseline ({result.baseline}) failed.",)
    sentences = (
        *_describe_task_differences(result),
        *_describe_limits(result),
        *_describe_bits(result),
        *_describe_token_saving(result, baseline),
    )
    return sentences or (f"No other arm could be compared with {result.baseline}.",)


def _list_significant_tasks(arm: ArmResult, sign: int) -> list[str]:
    return [
        f"{_format_task_name(task)} ({100 * scores.difference.mean:+.1f} points)"
        for task, scores in arm.tasks.items()
        if scores.difference and scores.difference.real and sign * scores.difference.mean > 0
    ]


def _describe_task_differences(result: StudyResult) -> Iterator[str]:
    """Describe the arms with significant differences, starting with the one that has the most gains."""
    compared_tasks = {
        task
        for arm in result.arms
        for task, scores in arm.tasks.items()
        if scores.difference and scores.difference.margin
    }
    if not compared_tasks:
        return
    gains = {arm.name: _list_significant_tasks(arm, 1) for arm in result.arms}
    losses = {arm.name: _list_significant_tasks(arm, -1) for arm in result.arms}
    names = [name for name in gains if gains[name] or losses[name]]
    names.sort(key=lambda name: (-len(gains[name]), len(losses[name])))
    if not any(gains.values()):
        direction = "better" if names else "better or worse"
        scope = (
            f"any of the {len(compared_tasks)} tasks"
            if len(compared_tasks) > 1
            else _format_task_name(*compared_tasks)
        )
        yield f"No arm is significantly {direction} than {result.baseline} on {scope}."
    for name in names[:_MAX_DESCRIBED_ARMS]:
        if gains[name]:
            yield (
                f"{name} is significantly better than {result.baseline} on {_format_list(gains[name])}, "
                f"and significantly worse on {_format_list(losses[name] or ['no task'])}."
            )
        else:
            yield f"{name} is significantly worse than {result.baseline} on {_format_list(losses[name])}."
    if len(names) > _MAX_DESCRIBED_ARMS:
        yield f"The tables also mark significant differences for {_format_list(names[_MAX_DESCRIBED_ARMS:])}."


def _describe_limits(result: StudyResult) -> Iterator[str]:
    """Describe seen examples, the smallest detectable difference, and the tasks that no arm learned."""
    margins, unlearned_tasks = {}, []
    for task, summary in result.tasks.items():
        name = _format_task_name(task)
        all_scores = [arm.tasks[task] for arm in result.arms if task in arm.tasks]
        if task_margins := [scores.difference.margin or 1 for scores in all_scores if scores.difference]:
            margins[task] = median(task_margins)
        lower_bounds = [
            scores.compared.low
            for scores in all_scores
            if scores.compared and scores.compared.low is not None
        ]
        if lower_bounds and summary.majority is not None and max(lower_bounds) <= summary.majority:
            unlearned_tasks.append(name)
        if summary.seen_cases:
            noun, verb = ("example", "was") if summary.seen_cases == 1 else ("examples", "were")
            effect = f"the other {summary.cases:,} decide" if summary.cases else "it shows nothing"
            yield f"{summary.seen_cases:,} {noun} of {name} {verb} seen in training, so {effect}."
    if points := sorted(100 * margin for margin in margins.values() if margin < MAX_USEFUL_MARGIN):
        smallest, largest = f"{points[0]:.1f}", f"{points[-1]:.1f}"
        size = (
            f"{smallest} points"
            if smallest == largest
            else f"{smallest} to {largest} points, depending on the task,"
        )
        yield f"A difference below about {size} could not have been shown."
    if underpowered := [
        _format_task_name(task) for task, margin in margins.items() if margin >= MAX_USEFUL_MARGIN
    ]:
        names = _format_list(underpowered)
        yield f"There are too few examples or seeds to show any likely difference on {names}."
    if unlearned_tasks:
        names = _format_list(unlearned_tasks)
        yield f"No arm clearly beats always predicting the most frequent label on {names}."


def _describe_bits(result: StudyResult) -> Iterator[str]:
    differences = {arm.name: arm.bits_difference for arm in result.arms if arm.bits_difference}
    if not any(difference.margin for difference in differences.values()):
        return
    name, best = min(differences.items(), key=lambda item: (not item[1].real, item[1].mean))
    if best.real and best.mean < 0:
        yield (
            f"{name} predicts masked words best, with {-best.mean:.3f} fewer bits per character than "
            f"{result.baseline}, which is significant."
        )
    else:
        yield f"No arm predicts masked words significantly better than {result.baseline}."


def _describe_token_saving(result: StudyResult, baseline: ArmResult) -> Iterator[str]:
    if not baseline.tokens_per_word:
        return
    tokens_per_word = {arm.name: arm.tokens_per_word for arm in result.arms if arm.tokens_per_word}
    name = min(tokens_per_word, key=tokens_per_word.__getitem__)
    saving = 1 - tokens_per_word[name] / baseline.tokens_per_word
    if saving >= 0.001:
        yield f"{name} needs the fewest tokens: {saving:.1%} fewer than {baseline.name}."


def _format_list(items: Sequence[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def describe_problems(result: StudyResult) -> list[str]:
    """Return a sentence for each failure and warning of `result`."""
    failures = [
        f"{failure.step} failed, for {', '.join(failure.arms)}: {failure.cause}"
        for failure in result.failures
    ]
    return [*failures, *result.warnings]


def build_summary_table(result: StudyResult) -> Table:
    """Return a row for each arm, without the columns that are empty for all arms."""
    task_titles = [format_task_title(result, task) for task in result.tasks]
    rows = [
        [
            arm.name,
            *(_format_task_score(result, arm, task) for task in result.tasks),
            f"{arm.tokens_per_word:.3f}" if arm.tokens_per_word else None,
            f"{arm.bits_per_character.mean:.3f}{_get_mark(arm.bits_difference)}"
            if arm.bits_per_character
            else None,
            format_duration(arm.training_seconds) if arm.training_seconds else None,
        ]
        for arm in result.arms
    ]
    caption = "Task scores are in percent. " if result.tasks else ""
    if _has_finetuning(result):
        caption += f"Those after fine-tuning are means over {len(result.seeds)} seeds. "
    if result.replicates > 1:
        caption += f"Each arm has {result.replicates} replicates, and margins include their variance. "
    header = ["Arm", *task_titles, "Tokens/word", "Bits/char", "Training"]
    return _build_score_table(result, "Summary", caption, header, rows, result.comparisons)


def build_result_tables(result: StudyResult) -> list[Table]:
    """Return the summary, a table for each task, the changed tokenizations, and bits per character."""
    tables = [build_summary_table(result), *(_build_task_table(result, task) for task in result.tasks)]
    changed_rows = [
        [
            arm.name,
            format_task_title(result, task),
            f"{changed.cases:,} ({changed.cases / result.tasks[task].cases:.0%})",
            f"{100 * changed.baseline:.1f}",
            f"{100 * changed.score:.1f}",
            _format_interval(changed.difference),
        ]
        for task in result.tasks
        for arm in result.arms
        if task in arm.tasks and (changed := arm.tasks[task].changed)
    ]
    if changed_rows:
        title = "Examples whose tokenization changed"
        caption = (
            f"Scores in percent on the examples that an arm tokenizes differently from {result.baseline} "
            "(for matching and retrieval, by their queries). "
        )
        header = ["Arm", "Task", "Examples", "Baseline", "Score", "Difference"]
        tables.append(
            _build_score_table(result, title, caption, header, changed_rows, result.changed_comparisons)
        )
    if any(arm.bits_per_character for arm in result.arms):
        caption = "The cost of predicting the same masked words, with 95% intervals over documents. "
        format_bits = partial(_format_interval, scale=1, digits=3)
        rows = [
            [arm.name, format_bits(arm.bits_per_character), format_bits(arm.bits_difference)]
            for arm in result.arms
        ]
        header = ["Arm", "Bits", "Difference"]
        tables.append(
            _build_score_table(result, "Bits per character", caption, header, rows, result.comparisons)
        )
    return tables


def build_setup_tables(result: StudyResult) -> list[Table]:
    """Return the tables that describe the arms, the tasks and the corpora."""
    arm_rows = [[arm.name, arm.start, "; ".join(arm.steps) or None] for arm in result.arms]
    task_rows = [
        [
            _format_task_name(name),
            task.kind,
            task.data,
            f"{task.training_examples:,}" if task.training_examples else "none",
            _describe_examples(task),
            task.settings or None,
        ]
        for name, task in result.tasks.items()
    ]
    caption = task_caption = f"Settings that are not listed have the defaults of vocabkit {__version__}."
    if _has_finetuning(result):
        task_caption += f" Fine-tuning used the seeds {', '.join(map(str, result.seeds))}."
    task_header = ["Task", "Kind", "Data", "Training examples", "Compared on", "Settings"]
    arm_header, baseline_rows = ["Arm", "Made from", "By"], _find_baseline_rows(result, arm_rows)
    tables = [
        Table(arm_header, arm_rows, "Arms", caption, numeric=False, highlighted_rows=baseline_rows),
        Table(task_header, task_rows, "Tasks", task_caption, numeric=False),
        Table(["Corpus", "Text"], list(result.corpora.items()), "Corpora", numeric=False),
    ]
    return [table for table in tables if table.rows]


def format_duration(seconds: float) -> str:
    """Return `seconds` in seconds, minutes or hours, depending on its size."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _build_task_table(result: StudyResult, task: str) -> Table:
    summary = result.tasks[task]
    rows = [
        [arm.name, *map(_format_interval, (scores.dev, scores.test, scores.difference, scores.seen))]
        for arm in result.arms
        if (scores := arm.tasks.get(task))
    ]
    if summary.majority is not None:
        majority = {summary.split: f"{100 * summary.majority:.1f}"}
        rows.append(["(most frequent label)", majority.get("dev"), majority.get("test"), None, None])
    method = "with no training, and 95% intervals over examples"
    if summary.training_examples:
        method = f"means over {len(result.seeds)} seeds, with 95% intervals over seeds and examples"
    caption = (
        f"In percent; {method}, where there are enough. Arms are compared on {_describe_examples(summary)}. "
    )
    if summary.seen_cases:
        caption += f"Seen is the score on {summary.seen_cases:,} more, which some arm was trained on. "
    header = ["Arm", "Dev", "Test" if summary.training_examples else "Score", "Difference", "Seen"]
    return _build_score_table(
        result, format_task_title(result, task), caption, header, rows, result.comparisons
    )


def _build_score_table(
    result: StudyResult, title: str, caption: str, header: Sequence[str], rows: _Rows, comparisons: int
) -> Table:
    """Return a table that emphasizes the baseline and the significant cells, and explains their mark."""
    correction = f", corrected for {comparisons} comparisons" if comparisons > 1 else ""
    caption += (
        f"{_SIGNIFICANCE_MARK} marks a significant difference from {result.baseline} (5% level{correction})."
    )
    bold_cells = {
        (row_index, column_index)
        for row_index, row in enumerate(rows)
        for column_index, cell in enumerate(row[1:], 1)
        if cell and _SIGNIFICANCE_MARK in cell
    }
    baseline_rows = _find_baseline_rows(result, rows)
    table = Table(header, rows, title, caption, bold_cells=bold_cells, highlighted_rows=baseline_rows)
    return table.drop_empty_columns()


def _find_baseline_rows(result: StudyResult, rows: _Rows) -> list[int]:
    return [index for index, row in enumerate(rows) if row[0] == result.baseline]


def _has_finetuning(result: StudyResult) -> bool:
    return any(task.training_examples for task in result.tasks.values())


def _describe_examples(task: TaskSummary) -> str:
    words = [f"{task.cases:,}", "unseen" if task.seen_cases else "", task.split, "examples"]
    return " ".join(filter(None, words))


def _format_task_score(result: StudyResult, arm: ArmResult, task: str) -> str | None:
    scores = arm.tasks.get(task)
    if not scores or not scores.compared:
        return None
    text, split = f"{100 * scores.compared.mean:.1f}{_get_mark(scores.difference)}", result.tasks[task].split
    return text if split in ("test", "") else f"{text} ({split})"


def _format_interval(
    estimate: MeanScore | Difference | None, scale: int = 100, digits: int = 1
) -> str | None:
    if estimate is None:
        return None
    sign, mark = ("+", _get_mark(estimate)) if isinstance(estimate, Difference) else ("", "")
    values = (estimate.mean, estimate.low, estimate.high)
    mean, *bounds = (f"{scale * value:{sign}.{digits}f}" for value in values if value is not None)
    return f"{mean}{mark} ({', '.join(bounds)})" if bounds else mean


def _get_mark(difference: Difference | None) -> str:
    return _SIGNIFICANCE_MARK if difference and difference.real else ""
