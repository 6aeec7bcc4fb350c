"""Compare the student with the teacher on text and concepts that were not trained on."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

import torch
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import Tensor

from vocabkit.adaptation.context import AdaptationContext
from vocabkit.adaptation.data.corpus import Documents
from vocabkit.adaptation.data.glossary import get_concept_texts
from vocabkit.adaptation.encoding import encode_texts, get_training_roles
from vocabkit.adaptation.objectives.distillation import AlignedBatch, align_batch, is_pair_model
from vocabkit.adaptation.results import AdaptCheck, ChangedWord, GlossaryGain
from vocabkit.adaptation.training import get_layer_weights
from vocabkit.batching import batch_by_length
from vocabkit.evaluation.ranking import score_matching
from vocabkit.evaluation.statistics import compute_paired_gain
from vocabkit.models.encoder import Encoder
from vocabkit.models.tokenizer import Batch, Passage
from vocabkit.morphology.word_formation import load_real_words, read_adaptation_lines
from vocabkit.terminology import Concept

_MIN_SENTENCES = 100
_MAX_SENTENCES = 500
_MEASURES = {"masked_lm": "same_prediction", "token_logits": "tag_f1", "spans": "same_answer"}
_WARNING_THRESHOLDS = {"cosine": 0.95, "spearman": 0.95, "same_label": 0.95, "tag_f1": 0.9}
_DEFAULT_WARNING_THRESHOLD = 0.7
# Meanings, contexts and glossaries change vectors and predictions on purpose, which lowers their thresholds.
_INTENDED_CHANGE_MARGIN = 0.2

_WORD = re.compile(r"[^\W\d_]{3,40}")
_MAX_COMPARED_WORDS = 300
_MAX_REPORTED_WORDS = 10

_MAX_QUERY_DOCUMENTS = 10_000
_QUERY_WORDS = 20
_PASSAGE_WORDS = 100
_QUERY_CANDIDATES = 6
_DISTRACTOR_CONCEPTS = 2000


def check_adapted_model(context: AdaptationContext) -> AdaptCheck:
    """Measure the agreement of both models on a sample of the sentences whose outputs may have changed.

    The sentences are held out from the corpus. If none of those changed, built-in ones are used.
    """
    recipe, teacher, student, corpus = context.recipe, context.teacher, context.student, context.data.corpus
    layers_changed = not all(map(torch.equal, get_layer_weights(teacher), get_layer_weights(student)))
    builtin_documents = [[sentence] for sentence in read_adaptation_lines("check.txt")]
    for documents in (corpus.held_out, builtin_documents):
        locations = [(document, sentence) for document in documents for sentence in document]
        old_tokens = teacher.vocabulary.cut(sentence for _, sentence in locations)
        new_tokens = student.vocabulary.cut(sentence for _, sentence in locations)
        changed = [
            location
            for location, old, new in zip(locations, old_tokens, new_tokens, strict=True)
            if old != new
        ]
        candidates = changed or (locations if layers_changed else [])
        if candidates:
            break

    rng = random.Random(0)
    sample_size = max(round(_MAX_SENTENCES * min(recipe.scale, 1)), _MIN_SENTENCES)
    sample = rng.sample(candidates, min(sample_size, len(candidates)))
    passages: Sequence[Passage] = [sentence for _, sentence in sample]
    if sample and is_pair_model(student):
        passages = create_reranking_pairs(sample, [*documents, *corpus.train[:_MAX_QUERY_DOCUMENTS]], rng)
    measure = _select_measure(student)
    agreement = _compute_agreement(context, measure, passages) if passages else None

    threshold = _WARNING_THRESHOLDS.get(measure, _DEFAULT_WARNING_THRESHOLD)
    is_change_intended = recipe.init in ("meaning", "context") or recipe.has_glossary
    if is_change_intended and measure in ("cosine", "same_prediction"):
        threshold -= _INTENDED_CHANGE_MARGIN
    return AdaptCheck(
        text="built-in" if documents is builtin_documents else "corpus",
        sentences=len(locations),
        changed_sentences=len(changed),
        tokens_before=sum(map(len, old_tokens)),
        tokens_after=sum(map(len, new_tokens)),
        measure=measure,
        agreement=agreement,
        harmful=agreement is not None and agreement < threshold,
        most_changed=_find_most_changed_words(context, [sentence for _, sentence in changed]),
    )


def measure_glossary_gain(context: AdaptationContext) -> GlossaryGain | None:
    """Match each held-out concept's synonyms, or else its definition, against the concepts' names."""
    glossary = context.data.glossary
    queries = [
        (text, {concept.id})
        for concept in glossary.held_out
        for text in get_concept_texts(concept)[1:]
        if text in concept.synonyms or not concept.synonyms
    ]
    if not queries:
        return None
    concepts = [*glossary.held_out, *glossary.train[:_DISTRACTOR_CONCEPTS]]
    names = [Concept(concept.id, concept.name) for concept in concepts]
    role = get_training_roles(context.teacher)[0]
    before = score_matching(partial(context.teacher.encode, role=role), queries, names)
    after = score_matching(partial(context.student.encode, role=role), queries, names)
    gain = compute_paired_gain(
        [float(rank == 1) for rank in before.ranks],
        [float(rank == 1) for rank in after.ranks],
        [min(concept_ids) for _, concept_ids in queries],
    )
    return GlossaryGain(len(glossary.held_out), len(queries), before.top1, after.top1, gain.low, gain.high)


def create_reranking_pairs(
    locations: Sequence[tuple[list[str], str]], documents: Documents, rng: random.Random
) -> list[tuple[str, str]]:
    """Pair the passage that starts at each `(document, sentence)` with a lexically similar query.

    The queries are the first sentences of `documents`. Random queries, or a passage's own words, would be
    too easy to rank.
    """

    def join_first_words(sentences: Sequence[str], word_count: int) -> str:
        return " ".join(" ".join(sentences[:word_count]).split()[:word_count])

    queries = [join_first_words(document[:1], _QUERY_WORDS) for document in documents if document]
    passages = [
        join_first_words(document[document.index(sentence) :], _PASSAGE_WORDS)
        for document, sentence in locations
    ]
    vectorizer = TfidfVectorizer(token_pattern=r"\w+|\S", sublinear_tf=True).fit(queries + passages)
    similarities = vectorizer.transform(passages) @ vectorizer.transform(queries).T
    nearest = (-similarities.toarray()).argsort(kind="stable")[:, :_QUERY_CANDIDATES].tolist()
    return [
        (queries[rng.choice(indices)], passage) for indices, passage in zip(nearest, passages, strict=True)
    ]


def _select_measure(encoder: Encoder) -> str:
    if encoder.output_type == "sequence_logits":
        return "same_label" if len(encoder.labels) > 1 else "spearman"
    return _MEASURES.get(encoder.output_type, "cosine")


@torch.no_grad()
def _compute_agreement(context: AdaptationContext, measure: str, passages: Sequence[Passage]) -> float | None:
    """Return the value of `measure` on `passages`, or None if it is undefined."""
    teacher, student = context.teacher, context.student
    rng, role = random.Random(0), get_training_roles(student)[-1]
    lengths = [len(encoding) for encoding in teacher.get_tokenizer(role).tokenize(passages)]
    predictions = []
    for indices in batch_by_length(lengths, tokens=student.device_config.batch_tokens):
        batch = align_batch(teacher, student, [passages[index] for index in indices], role, rng)
        predictions.append(_predict_batch(context, measure, batch))
    old, new = (torch.cat(parts).cpu() for parts in zip(*predictions, strict=True))

    if measure == "cosine":
        return float(torch.cosine_similarity(old, new).mean())
    if measure == "spearman":
        is_constant = min(len(old.unique()), len(new.unique())) < 2
        return None if is_constant else float(spearmanr(old, new).statistic)
    if measure == "tag_f1":  # the teacher's tags are the reference, and `O` is no tag
        outside = student.labels.index("O") if "O" in student.labels else -1
        tag_count = int((old != outside).sum() + (new != outside).sum())
        match_count = int(((old == new) & (old != outside)).sum())
        return 2 * match_count / tag_count if tag_count else None
    is_same = (old == new).all(1) if measure == "same_answer" else old == new
    return float(is_same.float().mean()) if len(is_same) else None


def _predict_batch(context: AdaptationContext, measure: str, batch: AlignedBatch) -> tuple[Tensor, Tensor]:
    """Return the teacher's and the student's predictions that `measure` compares, in corresponding rows."""
    old = context.teacher(batch.teacher_inputs).head_output
    new = context.student(batch.student_inputs).head_output
    match measure:
        case "spearman":
            return old[:, 0], new[:, 0]
        case "same_label":
            return old.argmax(1), new.argmax(1)
        case "tag_f1":  # the tag of each word's first token
            old_positions, new_positions = batch.word_starts
            return old.flatten(0, 1).argmax(1)[old_positions], new.flatten(0, 1).argmax(1)[new_positions]
        case "same_prediction":
            old_positions, new_positions = batch.masked
            return _predict_tokens(context, old, old_positions), _predict_tokens(context, new, new_positions)
        case "same_answer":  # the student's start and end are mapped to the teacher's positions
            student_positions = _find_answers(new, batch.student_inputs)
            columns = torch.searchsorted(batch.starts[1].contiguous(), student_positions)
            new_answers = torch.stack([batch.starts[0, columns[:, 0]], batch.ends[0, columns[:, 1]]], dim=1)
            return _find_answers(old, batch.teacher_inputs), new_answers
    return old, new


def _find_answers(logits: Tensor, inputs: Batch) -> Tensor:
    """Return the start and the end of each passage's answer, as flattened positions."""
    positions = logits.masked_fill(inputs["attention_mask"][..., None] == 0, -torch.inf).argmax(1)
    return positions + logits.shape[1] * torch.arange(len(logits), device=logits.device)[:, None]


def _predict_tokens(context: AdaptationContext, features: Tensor, positions: Tensor) -> Tensor:
    """Return the most probable shared token at each of the flattened `positions`."""
    # Shared tokens have the same output embeddings in both models, so the student's head serves for both.
    logits = context.student.masked_lm_head.compute_logits(features.flatten(0, 1)[positions])
    logits[:, context.new_tokens.ids] = -torch.inf
    return logits.argmax(1)


def _find_most_changed_words(context: AdaptationContext, sentences: Sequence[str]) -> tuple[ChangedWord, ...]:
    """Consider only words of the lexicon or the vocabulary, since the result is stored with the model."""
    teacher, student = context.teacher, context.student
    allowed_words = {explanation.word for explanation in context.data.synthetic_words}
    allowed_words.update(load_real_words(), student.vocabulary.piece_ids)
    counts = Counter(_WORD.findall(" ".join(sentences)))
    words = [word for word, _ in counts.most_common() if word.lower() in allowed_words]
    tokenizations = zip(words, teacher.vocabulary.cut(words), student.vocabulary.cut(words), strict=True)
    changed = [(word, tuple(old), tuple(new)) for word, old, new in tokenizations if old != new]
    changed = changed[:_MAX_COMPARED_WORDS]
    if not changed:
        return ()
    words = [word for word, _, _ in changed]
    cosines = torch.cosine_similarity(encode_texts(teacher, words), encode_texts(student, words)).tolist()
    ranked = sorted(zip(cosines, changed, strict=True))[:_MAX_REPORTED_WORDS]
    return tuple(ChangedWord(*entry, cosine) for cosine, entry in ranked)
