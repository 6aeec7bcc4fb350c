"""Evaluate word vectors on held-out documents and, if they help, fit them to the whole sample."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil
from pathlib import Path
from typing import NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from vocabkit.adaptation.results import SearchCheck
from vocabkit.adaptation.search.export import export_word_vectors
from vocabkit.adaptation.search.terms import Terms, Word, decode_word, group_words, select_terms
from vocabkit.adaptation.search.word_vectors import WordVectors, fit_word_vectors
from vocabkit.corpus import Corpus
from vocabkit.corpus.provenance import SourcedDocument, to_sourced_document
from vocabkit.corpus.sampling import sample_evenly
from vocabkit.intervals import MIN_GROUPS, compute_ratio_interval
from vocabkit.models.device import DeviceConfig
from vocabkit.models.encoder import Encoder, load_embedder
from vocabkit.models.tokenizer import Role
from vocabkit.privacy import build_allowlist
from vocabkit.progress import track_progress
from vocabkit.tokenization.tokens import MAX_WORD_LENGTH

_MAX_PASSAGE_WORDS = 512
_MIN_QUERY_WORDS = 4
_MAX_QUERY_WORDS = 16

_PASSAGE_COUNT = 10_000
_MIN_PASSAGE_COUNT = 1_000
_STEPS_PER_PASSAGE_BLOCK = 1_000
_PASSAGE_BLOCK_SIZE = 5_000
_MIN_STEPS = 20
_TRIAL_STEP_FRACTION = 0.25
_HELD_OUT_FRACTION = 0.2
_MAX_HELD_OUT_DOCUMENTS = 300
_QUERIES_PER_DOCUMENT = 3
_MIN_SOURCES = 2
_NDCG_CUTOFF = 10


class CorpusPassage(NamedTuple):
    """Consecutive `sentences` of the sampled document with the index `document_index`."""

    sentences: SourcedDocument
    document_index: int

    @property
    def text(self) -> str:
        """The joined sentences."""
        return " ".join(self.sentences)


def sample_passages(corpus: Corpus, max_count: int, max_length: int) -> list[CorpusPassage]:
    """Sample up to `max_count` passages evenly. Each is a whole document or has `max_length` words."""
    document_count = corpus.document_count("all")
    passages: list[CorpusPassage] = []
    with track_progress("sampling documents", min(document_count, max_count)) as advance:
        for index, sentences in enumerate(sample_evenly(corpus.documents("all"), max_count, document_count)):
            document = to_sourced_document(sentences, index)
            chunks = _split_document(document, min(max_length, _MAX_PASSAGE_WORDS))
            for chunk in islice(chunks, max(max_count // document_count, 1)):
                sourced_chunk = SourcedDocument(
                    chunk,
                    document.source,
                    has_patient=document.has_patient,
                    is_published=document.is_published,
                )
                passages.append(CorpusPassage(sourced_chunk, index))
            advance()
    return passages[:max_count]


def sample_query(text: str, rng: random.Random) -> str:
    """Return consecutive words of `text`, about as many as in a typed query."""
    words = text.split()
    length = rng.randint(_MIN_QUERY_WORDS, _MAX_QUERY_WORDS)
    start = rng.randint(0, max(len(words) - length, 0))
    return " ".join(words[start : start + length])


def extract_queries(passage: CorpusPassage, max_count: int, rng: random.Random) -> tuple[list[str], str]:
    """Return queries from the first sentence, often a title, and from others; and the remaining text."""
    candidates = [
        sentence for sentence in dict.fromkeys(passage.sentences) if len(sentence.split()) >= _MIN_QUERY_WORDS
    ]
    candidates[1:] = rng.sample(candidates[1:], len(candidates[1:]))
    selected = candidates[: min(max_count, ceil((len(candidates) - 1) / 3))]
    remainder = " ".join(sentence for sentence in passage.sentences if sentence not in selected)
    return [sample_query(sentence, rng) for sentence in selected], remainder


def _split_document(sentences: Sequence[str], min_words: int) -> Iterator[list[str]]:
    """Yield chunks of at least `min_words` words. Only a whole document may be shorter."""
    chunk, word_count, is_first = [], 0, True
    for sentence in sentences:
        chunk.append(" ".join(sentence[: min_words * MAX_WORD_LENGTH].split()[:min_words]))
        word_count += sentence.count(" ") + 1
        if word_count >= min_words:
            yield chunk
            chunk, word_count, is_first = [], 0, False
    if is_first:
        yield chunk


class _EncodedTexts(NamedTuple):
    vectors: Tensor
    words: list[list[Word]]


class _HeldOutDocument(NamedTuple):
    document_index: int
    queries: list[str]
    remainder: str


def add_word_vectors(
    directory: Path, corpus: Corpus, device_config: DeviceConfig, *, seed: int, effort: float
) -> SearchCheck:
    """Add word vectors for `corpus` to the model in `directory`. If they show no gain, no file changes."""
    encoder, rng = load_embedder(directory, device_config), random.Random(seed)
    max_passages = max(round(_PASSAGE_COUNT * effort), _MIN_PASSAGE_COUNT)
    passages = sample_passages(corpus, max_passages, encoder.get_tokenizer("document").max_length or 0)
    held_out = _select_held_out_documents(passages, rng)
    query_counts = [len(document.queries) for document in held_out]
    check = SearchCheck(kept=False, passages=len(passages), held_out=len(held_out), queries=sum(query_counts))
    if len(held_out) < MIN_GROUPS:
        return check

    sample = _EncodedSample(encoder, passages, rng)
    block_count = min(len(passages) / _PASSAGE_BLOCK_SIZE, 2)
    step_count = max(round(_STEPS_PER_PASSAGE_BLOCK * effort * block_count), _MIN_STEPS)
    before, after = _run_trial(sample, held_out, round(step_count * _TRIAL_STEP_FRACTION), seed)
    gains = [(gain.sum().item(), len(gain)) for gain in (after - before).split(query_counts)]
    low, high = compute_ratio_interval(gains) or (None, None)

    has_gain = low is not None and low > 0
    if has_gain and (fitted := sample.fit(list(range(len(passages))), step_count, seed)):
        terms, word_vectors = fitted
        export_word_vectors(directory, encoder.sentence_model, terms, word_vectors)
        check = replace(check, new_tokens=len(terms.new_ids))
    return replace(
        check, kept=has_gain, before=before.mean().item(), after=after.mean().item(), low=low, high=high
    )


def _select_held_out_documents(
    passages: Sequence[CorpusPassage], rng: random.Random
) -> list[_HeldOutDocument]:
    """Select documents, and extract queries from one passage of each."""
    by_document = {passage.document_index: passage for passage in rng.sample(passages, len(passages))}
    documents = [
        _HeldOutDocument(index, *extract_queries(passage, _QUERIES_PER_DOCUMENT, rng))
        for index, passage in by_document.items()
    ]
    count = min(int(len(documents) * _HELD_OUT_FRACTION), _MAX_HELD_OUT_DOCUMENTS)
    return [document for document in documents if document.queries][:count]


class _EncodedSample:
    """The passages and one query from each, encoded once for both the trial and the final fit."""

    def __init__(self, encoder: Encoder, passages: Sequence[CorpusPassage], rng: random.Random) -> None:
        self._encoder = encoder
        self.passages = passages
        self.encoded = self.encode([passage.text for passage in passages], "document")
        queries = [sample_query(passage.text, rng) for passage in passages]
        self._query_vectors = self.encode(queries, "query").vectors

    def encode(self, texts: Sequence[str], role: Role) -> _EncodedTexts:
        """Return the unit vector of each text, and the words that remain after truncation."""
        with track_progress(f"encoding {role} texts", len(texts)) as advance:
            vectors = functional.normalize(self._encoder.encode(texts, role, advance).cpu())
        tokenizer, vocabulary = self._encoder.get_tokenizer(role), self._encoder.vocabulary
        words = [group_words(tokenizer.tokenize([text])[0].ids, vocabulary) for text in texts]
        return _EncodedTexts(vectors, words)

    def fit(self, indices: list[int], step_count: int, seed: int) -> tuple[Terms, WordVectors] | None:
        """Fit word vectors to the passages at `indices`. Return None if they contain no term.

        A word outside the token allowlist gets no token, and does not affect the vectors of its pieces.
        """
        vocabulary = self._encoder.vocabulary
        allowlist = build_allowlist((self.passages[index].sentences for index in indices), _MIN_SOURCES)
        words = {word for index in indices for word in self.encoded.words[index]}
        allowed_words = {word for word in words if decode_word(word, vocabulary) in allowlist}
        texts = [[word for word in self.encoded.words[index] if word in allowed_words] for index in indices]
        prompt_ids: set[int] = set()
        for role in ("query", "document", "text"):
            prompt_ids.update(self._encoder.get_tokenizer(role).tokenize([""])[0].ids)
        terms = select_terms(texts, vocabulary, prompt_ids)
        counts = terms.count(texts)
        if not counts.nnz:
            return None
        return terms, fit_word_vectors(
            counts,
            terms.compute_weights(counts),
            self.encoded.vectors[indices],
            self._query_vectors[indices],
            step_count=step_count,
            seed=seed,
            use_bf16=self._encoder.device.type == "cpu" and self._encoder.precision == "bf16",
        )


def _run_trial(
    sample: _EncodedSample, held_out: Sequence[_HeldOutDocument], step_count: int, seed: int
) -> tuple[Tensor, Tensor]:
    """Return each held-out query's nDCG without and with word vectors fitted to the other passages."""
    excluded = {document.document_index for document in held_out}
    train_indices = [
        index for index, passage in enumerate(sample.passages) if passage.document_index not in excluded
    ]
    queries = sample.encode([query for document in held_out for query in document.queries], "query")
    remainders = sample.encode([document.remainder for document in held_out], "document")
    candidates = torch.cat([remainders.vectors, sample.encoded.vectors[train_indices]])
    labels = torch.tensor([index for index, document in enumerate(held_out) for _ in document.queries])
    before = _compute_ndcg(queries.vectors @ candidates.T, labels)

    fitted = sample.fit(train_indices, step_count, seed)
    if fitted is None:
        return before, before
    terms, word_vectors = fitted
    counts = terms.count(remainders.words + [sample.encoded.words[index] for index in train_indices])
    query_vectors = word_vectors.embed(queries.vectors, terms.count(queries.words))
    return before, _compute_ndcg(query_vectors @ word_vectors.embed(candidates, counts).T, labels)


def _compute_ndcg(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the nDCG of each query, which has one relevant candidate. Ties rank it last."""
    ranks = (scores >= scores.gather(1, labels[:, None])).sum(1)
    return (ranks <= _NDCG_CUTOFF) / torch.log2(ranks + 1.0)
