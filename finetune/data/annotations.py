"""Exports of Label Studio and Prodigy: select the accepted annotations, and count the excluded ones.

An excluded record stays in the table without a label, so row numbers are stable and `predict` covers it.
"""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.examples import Examples
from vocabkit.finetune.data.source import Record
from vocabkit.io.tables import Row, normalize_column_name

# Keys that this module adds to records. The brackets keep them distinct from column names.
UNANNOTATED = "<unannotated>"  # the labels are unknown, not empty; the value is `Origin.exclusion`
ACCEPTED_LABELS = "<accepted_labels>"  # all labels that were accepted for the record's text
EXCLUDED_SPAN_COUNT = "<excluded_span_count>"

_EXCLUSION_BY_ANSWER = {"reject": "rejected", "ignore": "ignored"}
_PRODIGY_ANSWERS = {"accept", *_EXCLUSION_BY_ANSWER}
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s'"]+""")


def parse_list(cell: Any) -> list[Any] | None:
    """Return `cell` as a list, or None. A CSV cell may contain one as JSON, or as Python or NumPy prints it.

    >>> parse_list('["a", "b"]'), parse_list("['a' 'b']"), parse_list("[0 1]"), parse_list("[sic] a")
    (['a', 'b'], ['a', 'b'], [0, 1], None)
    """
    text = cell.strip() if isinstance(cell, str) else ""
    if text.startswith("[") and text.endswith("]"):
        items = _LIST_ITEM.findall(text[1:-1])
        if not any("," in item for item in items if item[0] not in "'\""):
            text = f"[{','.join(items)}]"
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(text)
    return cell if isinstance(cell, list) else None


def flatten_label_studio_item(row: Row) -> Record:
    """Convert an item of a JSON array, which may be a Label Studio task, to a flat record."""
    try:
        is_task = isinstance(row.record.get("data"), dict)
        return _flatten_task(row.record) if is_task else _unwrap_choices(row.record)
    except (AttributeError, KeyError, TypeError):
        raise VocabkitError(f"{row.location}: expected a task as Label Studio exports it") from None


def select_accepted(records: list[Record], label_column: str | None) -> None:
    """Set `UNANNOTATED` in those of `records` whose labels are not usable, and remove rejected spans.

    The column `answer` is Prodigy's only if all its values are; otherwise it may be a text of a pair.
    """
    has_prodigy_answers = {_get_answer(record) for record in records} <= {"", *_PRODIGY_ANSWERS}
    is_answer_the_label = normalize_column_name(label_column or "") == "answer"
    for record in records:
        _remove_excluded_spans(record)
        if is_answer_the_label:
            if "_task_hash" in record and _get_answer(record) == "ignore":
                record[UNANNOTATED] = "ignored"
        elif has_prodigy_answers and _get_answer(record):
            _apply_answer(record)
        # Label Studio's CSV and JSON-MIN exports list an unannotated task with an empty annotation_id.
        if "annotator" in record and record.get("annotation_id", 0) in (None, ""):
            record[UNANNOTATED] = ""
    _merge_binary_annotations(records)


def describe_exclusions(examples: Examples) -> Iterator[str]:
    """Yield a message for the excluded records of one file's `examples`, and one for the excluded spans."""
    origins = {example.origin.row: example.origin for example in examples}.values()
    if counts := Counter(origin.exclusion for origin in origins if origin.exclusion):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in sorted(counts.items()))
        yield f"{counts.total():,} records without an accepted annotation are left out ({reasons})"
    if span_count := sum(origin.excluded_span_count for origin in origins if not origin.exclusion):
        yield f"{span_count:,} rejected or ignored spans are left out"


def _unwrap_choices(item: Record) -> Record:
    """Label Studio's JSON-MIN format is flat, except that it wraps several choices in an object."""
    return {
        normalize_column_name(key): value.get("choices", value) if isinstance(value, dict) else value
        for key, value in item.items()
    }


def _get_exclusion(annotation: Record) -> str:
    """Return why a Label Studio `annotation` is not usable, or an empty string if it is."""
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return "cancelled"
    return "rejected" if annotation.get("last_action") == "rejected" else ""


def _flatten_task(task: Record) -> Record:
    """Use the accepted annotation that is marked as ground truth, or else the last one."""
    record = {"id": task["id"]} if "id" in task else {}
    record |= _unwrap_choices(task["data"])
    annotations = task.get("annotations") or task.get("completions") or ()  # `completions` before version 1.0
    accepted = [annotation for annotation in annotations if not _get_exclusion(annotation)]
    if not accepted:
        return record | {UNANNOTATED: _get_exclusion(annotations[-1]) if annotations else ""}
    annotation = max(reversed(accepted), key=lambda candidate: bool(candidate.get("ground_truth")))
    results = [result for result in annotation["result"] if "value" in result]
    answers = {
        normalize_column_name(result.get("from_name", "label")): result["value"][kind]
        for result in results
        for kind in ("choices", "rating", "number")
        if kind in result["value"] and "start" not in result["value"]
    }
    # Each question becomes a column. A single question needs no label_column.
    if len(answers) < 2:
        record["label"] = next(iter(answers.values()), None)
    entities = [result["value"] for result in results if "labels" in result["value"]]
    return record | answers | {"entities": entities}


def _get_answer(annotation: Any) -> str:
    return str(annotation.get("answer") or "").strip().lower() if isinstance(annotation, Mapping) else ""


def _remove_excluded_spans(record: Record) -> None:
    spans = parse_list(record.get("spans")) or []
    accepted_spans = [span for span in spans if _get_answer(span) not in _EXCLUSION_BY_ANSWER]
    if len(accepted_spans) < len(spans):
        record.update({"spans": accepted_spans, EXCLUDED_SPAN_COUNT: len(spans) - len(accepted_spans)})


def _apply_answer(record: Record) -> None:
    if exclusion := _EXCLUSION_BY_ANSWER.get(_get_answer(record)):
        record[UNANNOTATED] = exclusion
    del record["answer"]
    # The `choice` interface stores the selected options in `accept`; its `label` is only a heading.
    if (options := parse_list(record.get("accept"))) is not None:
        record["label"] = options[0] if len(options) == 1 else options or None
        record[ACCEPTED_LABELS] = options
        record.setdefault("spans", [])  # so that `ner` does not parse `label` as spans


def _merge_binary_annotations(records: list[Record]) -> None:
    """Give each accepted binary record all the labels or spans that were accepted for its text.

    A binary interface writes one record per label or span, which does not mean that the others are absent.
    """
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in records:
        is_binary = record.get("_view_id") in ("classification", "ner")
        if is_binary and UNANNOTATED not in record and isinstance(record.get("text"), str):
            groups[record["_view_id"], record["text"]].append(record)
    for (view_id, _), group in groups.items():
        if view_id == "ner":
            spans = {repr(span): span for record in group for span in parse_list(record.get("spans")) or ()}
            merged = {"spans": list(spans.values())} if spans else {}
        else:
            labels = {repr(record["label"]): record["label"] for record in group if record.get("label")}
            merged = {ACCEPTED_LABELS: list(labels.values())} if len(labels) > 1 else {}
        for record in group:
            record.update(merged)
