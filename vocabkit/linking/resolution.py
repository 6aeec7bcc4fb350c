"""Rank the candidate concepts of each mention, from its expansions and the evidence of its document."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from vocabkit.linking.matching import ConceptMatch, Matcher
from vocabkit.linking.mentions import Mention, group_by_document
from vocabkit.linking.names import NameTable
from vocabkit.linking.normalization import get_stems, is_acronym
from vocabkit.linking.rewriting import DocumentContext, Expansion, generate_splits, get_glosses

_Matches = dict[str, list[ConceptMatch]]

# These adjust a candidate's score. They were chosen on training and dev sets.
_COREFERENCE_BONUS = 0.04
_DOCUMENT_WORDS_BONUS = 0.03
_UNEXPANDED_PENALTY = 0.1
_INEXACT_ACRONYM_PENALTY = 0.25
_GLOSS_PENALTY = 0.12
_EXACT_GLOSS_SCORE = 0.95

_BATCH_SIZE = 4096  # mentions
_MAX_SHORT_ACRONYM_LENGTH = 3
_MAX_PENALIZED_ACRONYM_LENGTH = 4


class Ranking(NamedTuple):
    """The candidates for a mention, or for one part of a composite mention.

    Attributes:
        candidates: Best first.
        ambiguous: Whether the mention is an abbreviation whose sense the document does not determine.
    """

    candidates: list[ConceptMatch]
    ambiguous: bool = False


def resolve_mentions(
    mentions: Sequence[Mention], matcher: Matcher, *, with_runners_up: bool = False
) -> list[list[Ranking]]:
    """Return for each mention a ranking for each of its parts. An empty mention has no parts.

    Without `with_runners_up`, a ranking may omit candidates that affect neither its top concept nor the
    confidence of that concept.
    """
    # Only the document's support can reorder candidates, and the confidence of an exact match depends only
    # on other exact matches.
    pruning_margin = None if with_runners_up else _COREFERENCE_BONUS + _DOCUMENT_WORDS_BONUS
    resolved: list[list[Ranking]] = [[] for _ in mentions]
    for groups in _batch_groups(mentions):
        documents = []
        for indices in groups:
            texts = dict.fromkeys(mentions[index].text for index in indices if mentions[index].text.strip())
            context = DocumentContext(mentions[indices[0]].document, texts)
            documents.append((context, {text: context.expand_mention(text) for text in texts}))
        batch_expansions = [expansion for _, expansions in documents for expansion in expansions.values()]
        matches = _match_expansions(dict.fromkeys(batch_expansions), matcher, pruning_margin)
        for indices, (context, expansions) in zip(groups, documents, strict=True):
            rankings = _rank_document(context, expansions, matches, matcher.names)
            for index in indices:
                resolved[index] = rankings.get(mentions[index].text, [])
    return resolved


def _batch_groups(mentions: Sequence[Mention]) -> Iterator[list[list[int]]]:
    """Yield enough groups of mention indices at once to fill the encoder."""
    batch, mention_count = [], 0
    for group in group_by_document(mentions, _BATCH_SIZE):
        batch.append(group)
        mention_count += len(group)
        if mention_count >= _BATCH_SIZE:
            yield batch
            batch, mention_count = [], 0
    yield batch


def _match_expansions(
    expansions: Collection[Expansion], matcher: Matcher, pruning_margin: float | None
) -> _Matches:
    """Match every text that `_rank_expansion` needs. Candidates that it merges with others are not pruned."""
    expanded = (expansion for expansion in expansions if expansion.has_senses)
    matches = matcher.match_texts(chain.from_iterable((*item.senses, item.text) for item in expanded))
    other_texts = [expansion.text for expansion in expansions if expansion.text not in matches]
    matches |= matcher.match_texts(other_texts, pruning_margin)

    # Only a text that is not a name is also tried as a gloss and as a composite.
    first_senses = (expansion.senses[0] for expansion in expansions)
    inexact_texts = [text for text in first_senses if not _has_exact_match(matches[text])]
    matches |= matcher.match_texts(gloss for text in inexact_texts for gloss in get_glosses(text))
    parts = (part for text in inexact_texts for split in generate_splits(text) for part in split)
    return matches | matcher.match_texts((part for part in parts if part not in matches), pruning_margin)


def _rank_document(
    context: DocumentContext, expansions: dict[str, Expansion], matches: _Matches, names: NameTable
) -> dict[str, list[Ranking]]:
    rankings = {}
    for text, expansion in expansions.items():
        parts = _rank_expansion(expansion, matches)
        if len(parts) == 1 and _is_unsupported_acronym(expansion, parts[0], context, names):
            parts = [parts[0]._replace(ambiguous=True)]
        rankings[text] = parts
    return _rerank_in_context(rankings, context, names) if context.document else rankings


def _rank_expansion(expansion: Expansion, matches: _Matches) -> list[Ranking]:
    """Return the ranking of one mention without its context, or one for each part of a composite."""
    candidates = matches[expansion.text]
    if is_acronym(expansion.text) and len(expansion.text) <= _MAX_PENALIZED_ACRONYM_LENGTH:
        # An acronym that is close to a name, as HTN is to H9N2, does not mean that name.
        candidates = [
            match if match.exact else _adjust_score(match, -_INEXACT_ACRONYM_PENALTY) for match in candidates
        ]
    if expansion.has_senses:
        unexpanded = [_adjust_score(match, -_UNEXPANDED_PENALTY) for match in candidates]
        candidates = _merge_candidates(*(matches[sense] for sense in expansion.senses), unexpanded)
    if not candidates:
        return []
    text, is_ambiguous = expansion.senses[0], len(expansion.senses) > 1
    if is_ambiguous or candidates[0].exact or _has_exact_match(matches[text]):
        return [Ranking(candidates, is_ambiguous)]

    splits = ([matches[part] for part in split] for split in generate_splits(text))
    if parts := max(filter(all, splits), key=_score_split, default=None):
        has_several_concepts = len({part[0].concept for part in parts}) > 1
        if has_several_concepts and _score_split(parts) > candidates[0].score:
            return [Ranking(part) for part in parts]
    gloss_candidates = [
        match._replace(score=_EXACT_GLOSS_SCORE if match.exact else match.score - _GLOSS_PENALTY, exact=False)
        for gloss in get_glosses(text)
        for match in matches[gloss]
    ]
    return [Ranking(_merge_candidates(candidates, gloss_candidates) if gloss_candidates else candidates)]


def _is_unsupported_acronym(
    expansion: Expansion, ranking: Ranking, context: DocumentContext, names: NameTable
) -> bool:
    """Return whether the only evidence for the top candidate is a short acronym.

    Without a document, an acronym of three letters is accepted if no other concept has those initials.
    """
    best = ranking.candidates[0]
    acronym = names.texts.get_text(best.row) if best.acronym else expansion.senses[0]
    if len(acronym) > _MAX_SHORT_ACRONYM_LENGTH or not is_acronym(acronym):
        return False
    if not best.exact:
        return True
    if not best.acronym or names.uses[best.row] or names.preferred[best.row]:
        return False
    if context.document or len(acronym) < _MAX_SHORT_ACRONYM_LENGTH:
        return True
    return not names.concepts_by_initials.get(acronym.lower(), set()) <= {best.concept}


def _rerank_in_context(
    rankings: dict[str, list[Ranking]], context: DocumentContext, names: NameTable
) -> dict[str, list[Ranking]]:
    """Favor the concepts that other mentions match exactly, and those whose words are in the document."""
    exact_mentions: dict[int, set[str]] = defaultdict(set)
    for text, parts in rankings.items():
        for (best, *rivals), is_ambiguous in parts:
            if best.exact and not is_ambiguous and not _has_exact_match(rivals):
                exact_mentions[best.concept].add(text.lower())

    def compute_support(text: str, concept: int) -> float:
        stems = get_stems(names.concept_names.get_text(concept))
        is_coreferent = any(other != text.lower() for other in exact_mentions.get(concept, ()))
        coverage = len(stems & context.stems) / len(stems)
        return _COREFERENCE_BONUS * is_coreferent + _DOCUMENT_WORDS_BONUS * coverage

    def rerank_part(text: str, ranking: Ranking) -> Ranking:
        candidates = _merge_candidates(
            _adjust_score(match, compute_support(text, match.concept)) for match in ranking.candidates
        )
        is_supported = compute_support(text, candidates[0].concept) >= _DOCUMENT_WORDS_BONUS
        return Ranking(candidates, ranking.ambiguous and not is_supported)

    return {text: [rerank_part(text, part) for part in parts] for text, parts in rankings.items()}


def _score_split(parts: Sequence[Sequence[ConceptMatch]]) -> float:
    return fmean(min(candidates[0].score, 1.0) for candidates in parts)


def _has_exact_match(candidates: Sequence[ConceptMatch]) -> bool:
    return bool(candidates) and candidates[0].exact


def _adjust_score(match: ConceptMatch, change: float) -> ConceptMatch:
    return match._replace(score=match.score + change)


def _merge_candidates(*candidate_lists: Iterable[ConceptMatch]) -> list[ConceptMatch]:
    """Return the best match of each concept, best first."""
    matches: dict[int, ConceptMatch] = {}
    for match in sorted(chain(*candidate_lists), key=lambda match: -match.score):
        matches.setdefault(match.concept, match)
    return list(matches.values())
