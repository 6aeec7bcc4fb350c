"""The three tasks of MEDIQA 2019, and its XML files.

QA's metrics reproduce the shared task's evaluator, including its quirks. Errors name an element's file and
line, and never quote its text.
"""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations
from typing import Any, ClassVar

from lxml import etree
from msgspec.structs import replace

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.finetune.data.annotations import UNANNOTATED
from vocabkit.finetune.data.examples import Examples, LabelRow, Pair, clean_text, group_by, hash_text
from vocabkit.finetune.data.labels import Labels
from vocabkit.finetune.data.source import TABLE_SUFFIXES, Record, Source
from vocabkit.finetune.data.tables import ID_ALIASES, TextColumns, get_first_text, read_text_rows
from vocabkit.finetune.metrics.cases import ACCURACY, Case, Metric, match_cases
from vocabkit.finetune.results import Scores
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks.base import PAIR_SETTINGS, DataFormat, Outputs, Submission, Task, decode_argmax

INCORRECT, CORRECT = "incorrect", "correct"

_DECLARATION = re.compile(r"\s*<\?xml[^>]*>")
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True)
_TASK_BY_TAG = {"Question": "qa", "pair": "rqe"}
_LABEL_HINT = (
    "; name other labels as in --set label_names.0=entailment, and a stage of another task as nli:PATH"
)


class MediqaTask(Task):
    """A task of MEDIQA 2019: pairs with fixed labels, published hyperparameters and the official format."""

    metrics: ClassVar[Mapping[str, Metric]] = {"accuracy": ACCURACY}
    data_format = DataFormat(
        text_columns=TextColumns(singles=()),
        id_columns=("pair_id",),
        group_name="question",
        suffixes=(".xml", *TABLE_SUFFIXES),
        filters_by_filename=True,
    )
    supported_settings = PAIR_SETTINGS | {"architecture"}

    def read_examples(self, source: Source, settings: FinetuneSettings) -> Examples:
        return [pair for pair, _ in self.read_pairs(source, settings)]

    def read_pairs(self, source: Source, settings: FinetuneSettings) -> Iterable[tuple[Pair, Record]]:
        """Yield each pair of a table, with its record."""
        new_names = {name.lower(): str(label) for name, label in settings.label_names.items()}
        label_columns = self.labels.get_columns(settings)
        for row in read_text_rows(source, self.data_format.text_columns, settings, "pair_id"):
            value = "" if UNANNOTATED in row.record else get_first_text(row.record, label_columns)
            value = new_names.get(value.lower(), value)
            label = None if value in ("", "-") else self.labels.parse_label(value, row.location, _LABEL_HINT)
            pair = row.to_example(label, requires_both_texts=True)
            yield replace(pair, group=row.group or hash_text(pair.first)), row.record

    def format_submission(
        self, examples: Examples, rows: Sequence[LabelRow], *, include_text: bool
    ) -> Submission:
        """Write no header, binary labels as 0 and 1, and no line for an example without a label."""
        names, id_columns = self.labels.names, self.data_format.id_columns
        lines = []
        for row in rows:
            if row.label:
                ids = (row.question_id, row.original_id)[-len(id_columns) :]
                lines.append((row, (*ids, names.index(row.label) if len(names) == 2 else row.label)))
        return Submission((*id_columns, "label"), lines, has_header=False)


def _read_elements(source: Source, tag: str) -> list[etree._Element]:
    """Return the elements of `source` with the `tag` `pair` or `Question`."""
    root = parse_xml(source.read_text(), str(source))
    actual_tag = next((name for name in _TASK_BY_TAG if root.find(f".//{name}") is not None), None)
    if actual_tag is None:
        raise VocabkitError(f"{source}: not MEDIQA's XML (it has no <pair> and no <Question>)")
    if actual_tag != tag:
        raise VocabkitError(
            f"{source}: contains {_TASK_BY_TAG[actual_tag]} data, expected {_TASK_BY_TAG[tag]}"
        )
    return list(root.iter(tag))


def parse_xml(text: str, location: str) -> etree._Element:
    """Parse decoded XML, ignoring the encoding that it declares and any external entities."""
    if declaration := _DECLARATION.match(text):
        text = "\n" * declaration[0].count("\n") + text[declaration.end() :]
    try:
        return etree.fromstring(text, _PARSER, base_url=location)
    except (etree.XMLSyntaxError, ValueError) as error:
        raise VocabkitError(f"{location}: not well-formed XML ({summarize_error(error)})") from None


def _get_child_text(parent: etree._Element, tag: str) -> str:
    """Return the cleaned text of the required child `tag`."""
    element = parent.find(tag)
    if element is None:
        raise VocabkitError(f"{_get_location(parent)}: <{parent.tag}> has no <{tag}>")
    return clean_text("".join(map(str, element.itertext())))


def _get_attribute(element: etree._Element, name: str) -> str:
    """Return the required attribute `name`."""
    value = element.get(name, "").strip()
    if not value:
        raise VocabkitError(f"{_get_location(element)}: <{element.tag}> has no {name}")
    return value


def _get_integer(element: etree._Element, name: str) -> int | None:
    """Return the optional integer attribute `name`."""
    value = element.get(name, "").strip()
    if value and not re.fullmatch("[0-9]{1,9}", value):
        raise VocabkitError(f"{_get_location(element)}: {name} is not an integer")
    return int(value) if value else None


def _get_location(element: etree._Element) -> str:
    """Return the file and line of `element`."""
    return f"{element.getroottree().docinfo.URL}, line {element.sourceline}"


class NliTask(MediqaTask):
    """Natural language inference: whether a hypothesis follows from a premise."""

    name = "nli"
    labels = Labels(name, ("entailment", "neutral", "contradiction"))
    data_format = MediqaTask.data_format._replace(
        group_name="premise", missing_data_hint="; MedNLI is credentialed and comes in a directory of its own"
    )
    supported_settings = MediqaTask.supported_settings | {"listwise"}

    def decode_outputs(
        self, examples: Examples, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> list[LabelRow]:
        decode = _decode_listwise if settings.listwise else decode_argmax
        return decode(examples, outputs, labels)

    def extend_scores(self, scores: Scores, examples: Examples, outputs: Outputs) -> Scores:
        """Add the accuracy of both decoding methods."""
        for name, decode in (("pointwise_accuracy", decode_argmax), ("listwise_accuracy", _decode_listwise)):
            cases = match_cases(decode(examples, outputs, self.labels.names), self.get_true_rows(examples))
            cases = [case for case in cases if not case.seen]
            intervals = scores.intervals | {name: ACCURACY.compute_interval(cases)}
            scores = replace(scores, intervals=intervals, **{name: ACCURACY(cases)})
        triple_count, premise_count = len(_find_triples(examples)), len({pair.first for pair in examples})
        return replace(scores, listwise_groups=triple_count, pointwise_groups=premise_count - triple_count)


def _decode_listwise(pairs: Examples, outputs: Outputs, labels: Sequence[str]) -> list[LabelRow]:
    """Give the three hypotheses of a premise each label once, maximizing the joint probability."""
    rows = decode_argmax(pairs, outputs, labels)
    for triple in _find_triples(pairs):
        log_probabilities = [[math.log(max(value, 1e-300)) for value in outputs[index]] for index in triple]
        assignment = max(
            permutations(range(3)),
            key=lambda choices: sum(log_probabilities[row][choice] for row, choice in enumerate(choices)),
        )
        for index, choice in zip(triple, assignment, strict=True):
            rows[index] = pairs[index].to_row(labels[choice], float(outputs[index][choice]))
    return rows


def _find_triples(pairs: Examples) -> list[list[int]]:
    """Return the indices of each premise with three hypotheses.

    They are sorted by text, because files tend to list the labels in a cycle, which must not break ties.
    """
    groups = group_by(range(len(pairs)), lambda index: pairs[index].first).values()
    triples = [indices for indices in groups if len(indices) == 3]
    return [sorted(triple, key=lambda index: (pairs[index].second, pairs[index].id)) for triple in triples]


class RqeTask(MediqaTask):
    """Recognizing question entailment: whether every answer to an FAQ also answers a person's question."""

    name = "rqe"
    labels = Labels(name, ("not_entailment", "entailment"))

    def read_examples(self, source: Source, settings: FinetuneSettings) -> Examples:
        if not source.is_xml():
            return super().read_examples(source, settings)
        pairs = []
        # The `type` attribute of the training pairs reveals the label, so it is never read.
        for element in _read_elements(source, "pair"):
            value = element.get("value", "").strip()
            label = self.labels.parse_label(value, _get_location(element)) if value else None
            question, faq = _get_child_text(element, "chq"), _get_child_text(element, "faq")
            pairs.append(Pair(_get_attribute(element, "pid"), hash_text(question), question, faq, label))
        return pairs


def _get_true_positives(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if case.truth == case.predicted == CORRECT]


def _summarize_precision(cases: Sequence[Case]) -> tuple[float, float]:
    return len(_get_true_positives(cases)), len({case.id for case in cases if case.predicted == CORRECT})


def _summarize_reciprocal_rank(cases: Sequence[Case]) -> tuple[float, float]:
    """Rows that are labeled 0 also occupy a rank."""
    return max((1 / case.rank for case in _get_true_positives(cases)), default=0), 1


def _summarize_official_spearman(cases: Sequence[Case]) -> tuple[float, float]:
    """The evaluator ranks the ids as strings, so that Answer10 precedes Answer2."""
    true_order = _get_true_positives(cases)
    predicted_order = sorted(true_order, key=lambda case: case.rank)
    return _summarize_spearman([case.id for case in predicted_order], [case.id for case in true_order])


def _summarize_rank_correlation(cases: Sequence[Case]) -> tuple[float, float]:
    ranks = [case.rank for case in _get_true_positives(cases)]
    return _summarize_spearman(ranks, sorted(ranks))


def _summarize_spearman(first: Sequence[Any], second: Sequence[Any]) -> tuple[float, float]:
    """Correlate two orders of the same values. A question with fewer than two does not count."""
    return (statistics.correlation(first, second, method="ranked"), 1) if len(set(first)) > 1 else (0, 0)


class QaTask(MediqaTask):
    """Question answering: select the correct ones among retrieved answers, and rank them."""

    name = "qa"
    labels = Labels(name, (INCORRECT, CORRECT))
    metrics: ClassVar = {
        "accuracy": ACCURACY,
        "precision": Metric(_summarize_precision),
        "mrr": Metric(_summarize_reciprocal_rank),
        "spearman": Metric(_summarize_official_spearman),
        "rank_correlation": Metric(_summarize_rank_correlation),
    }
    data_format = MediqaTask.data_format._replace(id_columns=("question_id", "answer_id"))

    def read_examples(self, source: Source, settings: FinetuneSettings) -> Examples:
        return list(_read_answers(source) if source.is_xml() else self._read_table(source, settings))

    def decode_outputs(
        self, examples: Examples, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> list[LabelRow]:
        """List each question's answers by decreasing probability."""
        rows = decode_argmax(examples, outputs, labels)
        return [
            rows[index]
            for indices in group_by(range(len(examples)), lambda index: examples[index].question_id).values()
            for index in sorted(indices, key=lambda index: (-outputs[index][1], examples[index].given_rank))
        ]

    def get_true_rows(self, examples: Examples) -> list[LabelRow]:
        """List each question's answers in the reference order, as the official truth files do."""
        rows = []
        for answers in group_by(examples, lambda answer: answer.question_id).values():
            rows += super().get_true_rows(sorted(answers, key=lambda answer: answer.reference_rank or 0))
        return rows

    def extend_scores(self, scores: Scores, examples: Examples, outputs: Outputs) -> Scores:
        """Add the baseline that accepts every answer in the retrieval system's order."""
        rows = [answer.to_row(CORRECT) for answer in sorted(examples, key=lambda answer: answer.given_rank)]
        cases = [case for case in match_cases(rows, self.get_true_rows(examples)) if not case.seen]
        return replace(scores, given_order={name: metric(cases) for name, metric in self.metrics.items()})

    def _read_table(self, source: Source, settings: FinetuneSettings) -> Iterator[Pair]:
        generated_ids: dict[str, str] = {}
        groups: dict[str, str] = {}
        answer_counts = Counter[str]()
        for pair, record in self.read_pairs(source, settings):
            question_id = get_first_text(record, ID_ALIASES["question_id"])
            question_id = question_id or generated_ids.setdefault(pair.first, str(len(generated_ids) + 1))
            answer_counts[question_id] += 1
            yield replace(
                pair,
                id=pair.original_id.strip(),  # it must be unique only within its question
                group=groups.setdefault(question_id, hash_text(f"{question_id} {pair.first}")),
                question_id=question_id,
                given_rank=answer_counts[question_id],
                url=get_first_text(record, ["url"]),
            )


def _read_answers(source: Source) -> Iterator[Pair]:
    for question in _read_elements(source, "Question"):
        question_id, text = _get_attribute(question, "QID"), _get_child_text(question, "QuestionText")
        for position, answer in enumerate(question.iter("Answer"), 1):
            score = _get_integer(answer, "ReferenceScore")
            if score not in (None, 1, 2, 3, 4):
                raise VocabkitError(
                    f"{_get_location(answer)}: ReferenceScore must be 1, 2, 3 or 4, got {score}"
                )
            yield Pair(
                id=_get_attribute(answer, "AID"),
                group=hash_text(f"{question_id} {text}"),  # the two training files use the same ids
                first=text,
                second=_get_child_text(answer, "AnswerText"),
                label=None if score is None else CORRECT if score >= 3 else INCORRECT,
                question_id=question_id,
                given_rank=_get_integer(answer, "SystemRank") or position,
                url=(answer.findtext("AnswerURL") or "").strip(),
                reference_score=score,
                reference_rank=_get_integer(answer, "ReferenceRank"),
            )
