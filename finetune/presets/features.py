"""Features of a person's question against an FAQ, or against a retrieved answer and its competitors.

Stored heads refer to the features by name.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, get_args

import numpy as np

from vocabkit.finetune.data.examples import Pair, group_by
from vocabkit.finetune.presets.encoders import FrozenEncoders, Vector
from vocabkit.finetune.presets.questions import (
    GENERAL,
    QUESTION_KINDS,
    Form,
    Heading,
    detect_kinds,
    extract_request,
    get_content_words,
    parse_faq,
    parse_title,
    split_sentences,
    split_words,
)

MAX_QUESTION_CHARACTERS = 2000
MAX_ANSWER_CHARACTERS = 100_000  # the shared task's training answers have up to 55,000
RELATED_COSINE = 0.45  # above this cosine, two questions are probably about the same condition

# RQE's labels are too few and noisy to determine the sign of these features' weights.
_INCREASING_FEATURE_NAMES = """
focus_named focus_named_in_full focus_found focus_named_and_same_kind focus_in_subject subject_in_focus
message_covered cosine cosine_to_focus cosine_beyond_focus request_cosine best_sentence_cosine
best_sentence_cosine_to_focus same_kind same_kind_as_request share_of_kinds overview_as_asked
treatment_for_open_question kind_similarity kind_similarity_below_best reranker
"""
INCREASING_FEATURES = frozenset(_INCREASING_FEATURE_NAMES.split())
DECREASING_FEATURES = frozenset(["focus_missed", "other_kind", "unrelated"])

_MAX_SENTENCES = 8
_GENERIC_WORDS = {"disease", "diseases", "syndrome", "disorder", "disorders", "adults", "overview"}
_SAMPLE_CONDITIONS = ("asthma", "lupus", "diabetes", "glaucoma", "migraine", "anemia")
_WINDOW_WORDS = 64
_RERANKED_WORDS = 100
# These features of an answer are informative relative to their maximum among the question's answers.
_RELATIVE_FEATURES = (
    "focus_named",
    "cosine",
    "cosine_to_focus",
    "opening",
    "best_window",
    "text_covers",
    "length",
    "reranker",
)

Features = dict[str, float]


class Message(NamedTuple):
    """A question as a person writes it: often a subject line, a narrative and a request."""

    text: str
    sentences: list[str]
    request: str
    words: frozenset[str]
    focus_words: frozenset[str]  # without the cues of its kinds
    kinds: frozenset[str]  # except `GENERAL`
    requested_kinds: frozenset[str]
    requests_overview: bool


class Coverage(NamedTuple):
    """The matched fraction of some words' weight, and the logarithms of the matched and missed weight."""

    ratio: float
    matched: float
    missed: float


class _Answer(NamedTuple):
    question: Message
    title: Heading
    text: str
    windows: list[str]  # the opening first


def parse_message(text: str) -> Message:
    text = text[:MAX_QUESTION_CHARACTERS]
    whole, asked = parse_faq(text), extract_request(text)
    # `What is radiation therapy?` asks for no treatment, but a longer message is not one definition.
    kinds = whole.kinds if len(text.split()) <= 8 else detect_kinds(text)
    return Message(
        text=text,
        sentences=split_sentences(text)[:_MAX_SENTENCES],
        request=asked,
        words=frozenset(get_content_words(text)),
        focus_words=frozenset(whole.focus.split()),
        kinds=kinds - {GENERAL},
        requested_kinds=detect_kinds(asked) & kinds - {GENERAL},
        requests_overview=GENERAL in kinds,
    )


def compute_entailment_features(pairs: Sequence[Pair], encoders: FrozenEncoders) -> list[Features]:
    """Return the features of RQE for each of `pairs`."""
    parsed_pairs = [
        (parse_message(pair.first), parse_faq(pair.second[:MAX_QUESTION_CHARACTERS])) for pair in pairs
    ]
    rows = compute_match_features(parsed_pairs, encoders)
    scores = encoders.score_pairs([(message.text, faq.text) for message, faq in parsed_pairs])
    directions, vectors = _compute_kind_directions(encoders), encoders.embed_texts(())
    for row, score, (message, faq) in zip(rows, scores, parsed_pairs, strict=True):
        # The embeddings also recognize wordings of a kind that the cue words miss.
        faq_kind = np.exp(20 * directions @ vectors[faq.text])
        faq_kind /= faq_kind.sum()
        asked = directions @ vectors[message.request]
        row["kind_similarity"] = asked @ faq_kind
        row["kind_similarity_below_best"] = asked @ faq_kind - asked.max()
        row["reranker"] = score
        row["unrelated"] = max(RELATED_COSINE - row["cosine"], 0)
    return rows


def compute_match_features(
    pairs: Sequence[tuple[Message, Heading]], encoders: FrozenEncoders
) -> list[Features]:
    """Return the features that both tasks share: whether the condition and the kind of request match."""
    vectors = encoders.embed_texts(
        text
        for message, heading in pairs
        for text in (message.text, message.request, *message.sentences, heading.text, heading.focus)
    )
    return [
        _compute_lexical_features(message, heading, encoders.get_rarity)
        | _compute_embedding_features(message, heading, vectors)
        | _compute_kind_features(message, heading)
        for message, heading in pairs
    ]


def compute_coverage(
    expected: Iterable[str], present: Iterable[str], rarity: Callable[[str], float]
) -> Coverage:
    """Measure how much of `expected` is `present`, allowing for misspellings. Rare words weigh more."""
    matched = total = 0.0
    present_trigrams = list(map(_get_trigrams, present))
    for word in sorted(expected):
        trigrams = _get_trigrams(word)
        dice = max(
            (2 * len(trigrams & other) / (len(trigrams) + len(other)) for other in present_trigrams),
            default=0,
        )
        weight = rarity(word) * (0.3 if word in _GENERIC_WORDS else 1)
        matched += weight * min(max((dice - 0.35) / 0.4, 0), 1)
        total += weight
    return Coverage(matched / total if total else 0, math.log1p(matched), math.log1p(total - matched))


def _compute_lexical_features(message: Message, heading: Heading, rarity: Callable[[str], float]) -> Features:
    focus, subject = heading.focus.split(), message.sentences[0]
    named = compute_coverage(focus, message.words, rarity)
    answered = compute_coverage(message.focus_words, get_content_words(heading.text), rarity)
    return {
        "focus_named": named.ratio,
        "focus_named_in_full": named.ratio > 0.9,
        "focus_found": named.matched,
        "focus_missed": named.missed,
        "focus_named_and_same_kind": named.ratio * bool(message.kinds & heading.kinds),
        "focus_in_subject": compute_coverage(focus, get_content_words(subject), rarity).ratio,
        "subject_in_focus": compute_coverage(parse_faq(subject).focus.split(), focus, rarity).ratio,
        "message_covered": answered.ratio,
        "message_missed": answered.missed,
        "message_length": math.log1p(len(message.text.split())),
    }


def _compute_embedding_features(message: Message, heading: Heading, vectors: dict[str, Vector]) -> Features:
    whole, title, focus = vectors[message.text], vectors[heading.text], vectors[heading.focus]
    parts = np.array([vectors[sentence] for sentence in message.sentences])
    return {
        "cosine": float(whole @ title),
        "cosine_to_focus": float(whole @ focus),
        "cosine_beyond_focus": float(whole @ (title - focus)),
        "request_cosine": float(vectors[message.request] @ title),
        "best_sentence_cosine": (parts @ title).max(),
        "best_sentence_cosine_to_focus": (parts @ focus).max(),
    }


def _compute_kind_features(message: Message, heading: Heading) -> Features:
    asked, offered, overview = message.kinds, heading.kinds - {GENERAL}, GENERAL in heading.kinds
    return {
        "kinds_asked": len(asked),
        "same_kind": bool(asked & offered),
        "same_kind_as_request": bool(message.requested_kinds & offered),
        "share_of_kinds": len(asked & offered) / max(len(asked), 1),
        "other_kind": bool(asked and offered and not asked & offered),
        "overview_as_asked": overview and message.requests_overview,
        "overview_for_open_question": overview and not asked,
        "overview_for_particular_question": overview and bool(asked),
        "detail_for_open_question": bool(offered) and not asked,
        "treatment_for_open_question": "treatment" in offered and not asked,
    }


def _compute_kind_directions(encoders: FrozenEncoders) -> Vector:
    """Return each kind's mean embedding over several conditions, centered and normalized."""
    examples = [
        [kind.template.format(name) for name in _SAMPLE_CONDITIONS] for kind in QUESTION_KINDS.values()
    ]
    vectors = encoders.embed_texts(text for texts in examples for text in texts)
    means = np.array([[vectors[text] for text in texts] for texts in examples]).mean(axis=1)
    means -= means.mean(axis=0)
    return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))


@lru_cache(maxsize=4096)
def _get_trigrams(word: str) -> frozenset[str]:
    return frozenset(f" {word} "[start : start + 3] for start in range(len(word)))


def compute_answer_features(pairs: Sequence[Pair], encoders: FrozenEncoders) -> list[Features]:
    """Return the features of QA for each of `pairs`."""
    questions = {text: parse_message(text) for text in {pair.first for pair in pairs}}
    answers = [_parse_answer(questions[pair.first], pair.second, encoders.get_rarity) for pair in pairs]
    rows = compute_match_features([(answer.question, answer.title) for answer in answers], encoders)
    vectors = encoders.embed_texts(window for answer in answers for window in answer.windows)
    scores = encoders.score_pairs(
        [(answer.question.text, " ".join(answer.text.split()[:_RERANKED_WORDS])) for answer in answers]
    )
    for row, answer, score in zip(rows, answers, scores, strict=True):
        row |= _compute_text_features(answer, vectors, encoders.get_rarity)
        row |= _compute_title_features(answer.title, row)
        row["reranker"] = score
    for indices in group_by(range(len(pairs)), lambda index: pairs[index].group).values():
        indices.sort(key=lambda index: pairs[index].given_rank)
        _add_list_features([rows[index] for index in indices], [answers[index] for index in indices], vectors)
    return rows


def _parse_answer(question: Message, text: str, rarity: Callable[[str], float]) -> _Answer:
    """Keep the opening and the window with the most shared words: encoding all is several times slower."""
    text = text[:MAX_ANSWER_CHARACTERS]
    tokens = text.split()
    starts = range(0, len(tokens) or 1, _WINDOW_WORDS)
    opening, *others = (" ".join(tokens[start : start + _WINDOW_WORDS]) for start in starts)

    def score_window(window: str) -> float:
        cues = sum(bool(QUESTION_KINDS[kind].cues.search(window)) for kind in question.kinds)
        return cues + math.fsum(map(rarity, question.words.intersection(split_words(window))))

    return _Answer(
        question, parse_title(text), text, [opening, max(others, key=score_window, default=opening)]
    )


def _compute_text_features(
    answer: _Answer, vectors: dict[str, Vector], rarity: Callable[[str], float]
) -> Features:
    question, length = answer.question, len(answer.text.split())
    windows = np.array([vectors[window] for window in answer.windows])
    cosines = windows @ vectors[question.text]
    covered = math.fsum(map(rarity, question.words.intersection(split_words(answer.text))))
    cues = [math.log1p(len(QUESTION_KINDS[kind].cues.findall(answer.text))) for kind in question.kinds]
    return {
        "opening": cosines[0],
        "best_window": cosines.max(),
        "mean_window": cosines.mean(),
        "best_window_for_request": (windows @ vectors[question.request]).max(),
        "text_covers": covered / (math.fsum(map(rarity, question.words)) or 1),
        "text_has_kind": math.fsum(cues) / max(len(cues), 1),
        "length": math.log1p(length),
        "long": length > 400,
        "short": length < 60,
    }


def _compute_title_features(title: Heading, row: Features) -> Features:
    return {
        **{f"is_{form}": title.form == form for form in get_args(Form)},
        **{f"about_{kind}": kind in title.kinds for kind in QUESTION_KINDS},
        "whole_page_on_focus": (title.form == "page") * row["focus_named"],
    }


def _add_list_features(rows: list[Features], answers: list[_Answer], vectors: dict[str, Vector]) -> None:
    """`rows` and `answers` belong to one question, and are in the retrieval order."""
    top, others = answers[0].title, max(len(answers) - 1, 1)
    openings = np.array([vectors[answer.windows[0]] for answer in answers])
    total, focuses = openings.sum(axis=0), Counter(answer.title.focus for answer in answers)
    best = {name: max(row[name] for row in rows) for name in _RELATIVE_FEATURES}
    for index, (row, answer, opening) in enumerate(zip(rows, answers, openings, strict=True)):
        row |= {f"{name}_below_best": row[name] - best[name] for name in _RELATIVE_FEATURES}
        row |= {
            "first": index == 0,
            "second": index == 1,
            "inverse_rank": 1 / (index + 1),
            "log_rank": math.log1p(index),
            "relative_rank": index / len(rows),
            "answers": len(rows),
            "same_focus_as_first": answer.title.focus == top.focus,
            "same_kind_as_first": index > 0 and bool(answer.title.kinds & top.kinds),
            "focus_like_first": float(vectors[answer.title.focus] @ vectors[top.focus]),
            "opening_like_first": opening @ openings[0],
            "opening_like_others": opening @ (total - opening) / others,
            "share_with_same_focus": (focuses[answer.title.focus] - 1) / others,
        }
