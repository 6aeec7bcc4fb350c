"""Injection in memory: select morphemes, terms and phrases, and add them to a vocabulary."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec

from vocabkit.errors import VocabkitError
from vocabkit.morphology.affix_lists import LexiconEntry
from vocabkit.morphology.lexicon import BUILTIN, Lexicon, get_form_tokens
from vocabkit.privacy import TokenAllowlist
from vocabkit.tokenization.editing import add_pieces, find_new_ids, normalize_piece
from vocabkit.tokenization.vocabulary import Segmenter, Vocabulary
from vocabkit.vocab.counts import WordCounts, count_documents, count_token_ids
from vocabkit.vocab.injection.lattice import convert_to_scores
from vocabkit.vocab.injection.sample import WordSample
from vocabkit.vocab.injection.selection import LatticeScorer, MergeScorer, Selection, select_tokens
from vocabkit.vocab.injection.terms import rank_glossary_phrases, rank_phrases, select_terms
from vocabkit.vocab.results import AddedToken, Origin, RejectedToken
from vocabkit.vocab.settings import InjectSettings

GLOSSARY_SOURCE = "glossary"
_EMPTY_ALLOWLIST = TokenAllowlist()


@dataclass(frozen=True)
class Extension:
    """An extended vocabulary. `added` and `rejected` are as in `InjectResult`."""

    vocabulary: Vocabulary
    added: tuple[AddedToken, ...]
    rejected: tuple[RejectedToken, ...]


def extend_vocabulary(
    base: Vocabulary,
    lexicon: Lexicon,
    counts: WordCounts | None,
    settings: InjectSettings,
    *,
    glossary: Iterable[str] = (),
    documents: Iterable[Sequence[str]] = (),
    allowlist: TokenAllowlist = _EMPTY_ALLOWLIST,
) -> Extension:
    """Select tokens and add them to `base`.

    Args:
        base: The vocabulary to extend.
        lexicon: The source of morphemes.
        counts: The word counts of a corpus under `base.normalizer`, or None without a corpus.
        settings: The budgets. `morphemes=None` is a budget of 0.
        glossary: The user's terms.
        documents: The source of corpus phrases, each document a sequence of sentences.
        allowlist: The corpus words that may occur in terms, stems and phrases.

    Returns:
        The new vocabulary, with the added and the rejected tokens.

    Raises:
        VocabkitError: `settings.segmenter` is `wordpiece` and `base` is not of a WordPiece family.
    """
    if base.family.marks_spaces and settings.segmenter == "wordpiece":
        raise VocabkitError(f"--segmenter wordpiece is for WordPiece families, and this is {base.segmenter}")
    glossary = list(glossary)
    glossary_counts = count_documents([[term] for term in glossary], base.normalizer)
    allowed_counts = counts.select_words(allowlist) if counts else None
    sample = _create_sample(base, lexicon, counts, allowed_counts, glossary_counts, settings.min_documents)

    builder = _ExtensionBuilder(base, settings.segmenter or base.segmenter)
    builder.add_morphemes(sample, lexicon, settings.morphemes or 0)
    if allowed_counts:
        builder.add_terms(sample, allowed_counts, settings.terms, settings.min_documents, source="")
    if glossary:
        combined_counts = _add_corpus_counts(glossary_counts, counts)
        builder.add_terms(sample, combined_counts, settings.glossary_terms, 1, source=GLOSSARY_SOURCE)
    piece_counts = None
    if counts:  # before phrases are added, since `counts` has single words only
        id_counts = count_token_ids(builder.vocabulary, counts.occurrences)
        piece_counts = {builder.vocabulary.pieces[token_id]: count for token_id, count in id_counts.items()}
    if settings.phrases:
        builder.add_tokens(
            _select_phrases(builder.vocabulary, documents, glossary, counts, settings, allowlist)
        )
    return builder.finish(piece_counts)


class _ExtensionBuilder:
    """Accumulates the selected pieces. `vocabulary` is `base` with all of them so far."""

    def __init__(self, base: Vocabulary, segmenter: Segmenter) -> None:
        self.vocabulary = base
        self._base = base
        self._segmenter = segmenter
        self._morphemes: frozenset[str] = frozenset()
        self._costs: dict[str, float] = {}
        self._added: dict[str, AddedToken] = {}  # by piece; `finish` sets the ids
        self._rejected: dict[str, RejectedToken] = {}

    def add_morphemes(self, sample: WordSample, lexicon: Lexicon, budget: int) -> None:
        entries, reasons = _collect_lexicon_pieces(self._base, lexicon)
        morphemes: list[str] = []
        # A vocabulary that becomes unigram needs trained costs even if it gets no morphemes.
        if budget or (self._segmenter == "unigram" and self._base.segmenter != "unigram"):
            user_pieces = {piece for piece, entry in entries.items() if entry and entry.source != BUILTIN}
            sample.populate()
            entries |= {piece: entry for piece, entry in sample.pieces.items() if piece not in entries}
            known_pieces = self._base.piece_ids
            candidates = [piece for piece in entries if piece not in known_pieces and piece not in reasons]
            morphemes, rejected = self._select_morphemes(sample, candidates, budget, user_pieces)
            reasons |= {piece: reason for piece, reason in rejected.items() if piece in entries}

        def get_origin(piece: str) -> Origin:
            if piece not in entries:
                return "step"
            return "lexicon" if entries[piece] else "stem"

        for piece in morphemes:
            entry = entries.get(piece)
            meaning, source = (entry.meaning, entry.source) if entry else ("", "")
            self._added[piece] = AddedToken(piece, 0, get_origin(piece), meaning, None, source)
        for piece, reason in reasons.items():
            self._rejected[piece] = RejectedToken(piece, get_origin(piece), reason)
        self._morphemes = frozenset(morphemes)
        self.vocabulary = self._build_vocabulary()

    def add_terms(
        self, sample: WordSample, counts: WordCounts, budget: int, min_documents: int, source: str
    ) -> None:
        terms, reasons = select_terms(
            self.vocabulary, self._base, sample.grammar, counts, budget, min_documents
        )
        self._rejected |= {term: RejectedToken(term, "term", reason) for term, reason in reasons.items()}
        self.add_tokens({term: AddedToken(term, 0, "term", "", None, source) for term in terms})

    def add_tokens(self, records: Mapping[str, AddedToken]) -> None:
        if records:
            self._added |= records
            self.vocabulary = self._build_vocabulary()

    def finish(self, piece_counts: Mapping[str, int] | None) -> Extension:
        """List the selected tokens in order, then BPE's intermediate merges, with their final ids."""
        vocabulary = self.vocabulary
        new_ids = {vocabulary.pieces[token_id]: token_id for token_id in find_new_ids(vocabulary, self._base)}
        added = []
        for piece in dict.fromkeys([*self._added, *new_ids]):
            if piece not in new_ids:
                continue
            record = self._added.get(piece) or AddedToken(piece, 0, "step", "", None, "")
            token_id, count = new_ids[piece], record.count
            if piece_counts and record.origin != "phrase":
                count = piece_counts.get(piece, 0)
            added.append(
                msgspec.structs.replace(record, token=vocabulary.tokens[token_id], id=token_id, count=count)
            )
        rejected = [self._rejected[piece] for piece in sorted(self._rejected) if piece not in self._added]
        return Extension(vocabulary, tuple(added), tuple(rejected))

    def _select_morphemes(
        self, sample: WordSample, candidates: Sequence[str], budget: int, preferred: Collection[str]
    ) -> Selection:
        if self._segmenter == "bpe":
            merge_scorer = MergeScorer(self._base, sample, candidates)
            return select_tokens(merge_scorer, budget, merge_scorer.include_intermediates(preferred))
        scorer = LatticeScorer(self._base, sample, candidates, is_unigram=self._segmenter == "unigram")
        selection = select_tokens(scorer, budget, preferred)
        if self._segmenter == "unigram":
            self._costs = scorer.compute_final_costs()
        return selection

    def _build_vocabulary(self) -> Vocabulary:
        base, pieces = self._base, list(self._added)
        if self._segmenter == "bpe":
            morphemes = [piece for piece in pieces if piece in self._morphemes]
            return add_pieces(add_pieces(base, morphemes, eager=True), pieces)
        if self._segmenter == base.segmenter:
            return add_pieces(base, pieces, scores={piece: -cost for piece, cost in self._costs.items()})
        if self._segmenter == "wordpiece":
            return add_pieces(replace(base, segmenter="wordpiece", scores=None), pieces)
        subwords = [piece for piece in pieces if not base.family.spans_words(piece)]
        scores = convert_to_scores([*base.pieces, *subwords], self._costs, set(subwords))
        unigram_base = replace(base, segmenter="unigram", scores=scores[: len(base)], merges=())
        return add_pieces(unigram_base, pieces, scores=dict(zip(subwords, scores[len(base) :], strict=True)))


def _create_sample(
    base: Vocabulary,
    lexicon: Lexicon,
    counts: WordCounts | None,
    allowed_counts: WordCounts | None,
    glossary_counts: WordCounts,
    min_documents: int,
) -> WordSample:
    # A glossary word is not private, and counts as common however few documents contain it.
    document_counts = Counter(counts.documents if counts else {})
    for word, count in glossary_counts.documents.items():
        document_counts[word] += min_documents + count - 1
    stem_sources = set(glossary_counts.documents)
    if allowed_counts:
        stem_sources.update(
            word for word in allowed_counts.documents if document_counts[word] >= min_documents
        )
    return WordSample(base, lexicon, document_counts, stem_sources)


def _collect_lexicon_pieces(
    base: Vocabulary, lexicon: Lexicon
) -> tuple[dict[str, LexiconEntry | None], dict[str, str]]:
    """Return the entry of each normalized piece of `lexicon`, and the reasons why some cannot be added."""
    entries: dict[str, LexiconEntry | None] = {}
    reasons = {}
    for entry in lexicon.entries:
        for token in (token for form in entry.forms for token in get_form_tokens(form)):
            # An uncased base strips accents, and BERT splits Chinese characters into separate words.
            piece = normalize_piece(base, token)
            if piece is None or base.family.spans_words(piece):
                piece = token
                reasons[piece] = "unreachable: the tokenizer does not read it as one word"
            elif piece in base.piece_ids:
                reasons[piece] = "already in the vocabulary"
            entries.setdefault(piece, entry)
    return entries, reasons


def _select_phrases(
    vocabulary: Vocabulary,
    documents: Iterable[Sequence[str]],
    glossary: Sequence[str],
    counts: WordCounts | None,
    settings: InjectSettings,
    allowlist: TokenAllowlist,
) -> dict[str, AddedToken]:
    """Give the glossary half of the budget, plus whatever the corpus does not use."""
    budget = settings.phrases
    candidates = rank_phrases(vocabulary, documents, budget, settings.min_documents, allowlist=allowlist)
    corpus_counts = {candidate.piece: candidate.count for candidate in candidates}
    glossary_budget = max(budget - len(candidates), (budget + 1) // 2)
    glossary_pieces = rank_glossary_phrases(vocabulary, glossary, counts)[:glossary_budget]
    sources = dict.fromkeys(glossary_pieces, GLOSSARY_SOURCE)
    sources |= {piece: "" for piece in corpus_counts if piece not in sources}
    return {
        piece: AddedToken(piece, 0, "phrase", "", corpus_counts.get(piece), sources[piece])
        for piece in list(sources)[:budget]
    }


def _add_corpus_counts(glossary_counts: WordCounts, counts: WordCounts | None) -> WordCounts:
    """Return the counts of the glossary's words in the glossary and the corpus together."""
    if counts is None:
        return glossary_counts
    occurrences = {
        word: count + counts.occurrences.get(word, 0) for word, count in glossary_counts.occurrences.items()
    }
    documents = {
        word: count + counts.documents.get(word, 0) for word, count in glossary_counts.documents.items()
    }
    return replace(glossary_counts, occurrences=occurrences, documents=documents)
