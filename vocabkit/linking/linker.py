"""`Linker`, which links mentions against a loaded index. Importing this module does not load torch."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from msgspec.structs import replace

from vocabkit.arguments import ModelInput, open_model
from vocabkit.errors import VocabkitError, require_extra
from vocabkit.io.text import StrPath
from vocabkit.linking.assertion import Span, classify_mentions, find_finding, has_absence_word, is_absence_of
from vocabkit.linking.mentions import Mention, validate_mention_length
from vocabkit.linking.results import (
    TERMINOLOGY_FILE,
    Assertion,
    IndexResult,
    Link,
    as_index_path,
    read_index_result,
)
from vocabkit.linking.settings import DEFAULT_MIN_CONFIDENCE, validate_link_options
from vocabkit.terminology import Terminology, load_terminology

if TYPE_CHECKING:
    from vocabkit.linking.matching import ConceptMatch, Matcher

EXAMPLE_PLACEHOLDER = "(an example)"


class _RankedLinks(NamedTuple):
    links: list[Link]
    is_exact: bool  # whether the text is a name of the first link's concept


class Linker:
    """Links mentions to the concepts of an index. Create one with `Linker.load`.

    Attributes:
        directory: The directory of the index.
        metadata: What `index` returned for it.
        model: The path or Hub name of the loaded model.
        matcher: The candidate generator.
    """

    def __init__(self, directory: Path, metadata: IndexResult, model: str, matcher: "Matcher") -> None:
        self.directory = directory
        self.metadata = metadata
        self.model = model
        self.matcher = matcher

    @classmethod
    def load(cls, index: StrPath, *, model: ModelInput = None, precision: str = "auto") -> Self:
        """Load an index and its model.

        Args:
            index: The directory that `index` wrote, or its result.
            model: The location of the index's model, if it has moved.
            precision: `fp32`, `tf32`, `bf16`, `fp16`, `auto` or `fastest`.

        Returns:
            The linker.

        Raises:
            VocabkitError: The index is unfinished, corrupt or too new, or its model is missing or changed.
        """
        require_extra("train")
        directory = as_index_path(index, "index")
        metadata = read_index_result(directory)
        from vocabkit.linking.matching import Matcher
        from vocabkit.linking.vectors import encode_texts
        from vocabkit.models.device import create_device_config
        from vocabkit.models.encoder import load_embedder
        from vocabkit.models.sentence_files import compute_embedder_fingerprint

        with open_model(model, "model") as model_path:
            name = os.fspath(model_path or metadata.locate_model())
            if not model_path and Path(name).is_absolute() and not Path(name).exists():
                raise VocabkitError(
                    f"{directory}: its model {name} does not exist; give its new location with --model"
                )
            if compute_embedder_fingerprint(name) != metadata.model_fingerprint:
                raise VocabkitError(
                    f"{directory}: {name} is not the model that it was built with; run `index` again"
                )
            encode = partial(encode_texts, load_embedder(name, create_device_config(precision)))
        matcher = Matcher.load(directory, encode, metadata.calibration.floor)
        return cls(directory, metadata, str(model_path or name), matcher)

    @cached_property
    def terminology(self) -> Terminology:
        """The indexed terminology, with definitions and other ids. It is loaded on first use only."""
        return load_terminology(self.directory / TERMINOLOGY_FILE)

    def link(
        self,
        mentions: str | Iterable[Mention | str],
        *,
        min_confidence: float = DEFAULT_MIN_CONFIDENCE,
        runners_up: int = 0,
        resolve_abbreviations: bool = True,
    ) -> list[Link]:
        """Link each mention to a concept, or to none.

        Args:
            mentions: Texts or `Mention`s. Pass those of one document together: they are each other's context.
            min_confidence: A mention below this confidence gets no code.
            runners_up: The number of next best concepts to return, at most 10.
            resolve_abbreviations: If false, `Mention.document` determines only the assertion.

        Returns:
            A link for each mention, in order.

        Raises:
            VocabkitError: An option is out of range, or a mention is not text or is too long.
        """
        validate_link_options(min_confidence, runners_up)
        items = [mentions] if isinstance(mentions, str) else mentions
        inputs = [_validate_mention(item, number) for number, item in enumerate(items, 1)]
        queries = inputs if resolve_abbreviations else [replace(mention, document="") for mention in inputs]
        spans, rankings = self._rank_findings(queries, runners_up + 1)
        links = []
        for index, assertion in enumerate(classify_mentions(inputs, spans)):
            finding_text = inputs[index].text[slice(*spans[index])]
            ranked = [_add_assertion(link, assertion, finding_text) for link in rankings[index].links]
            if not ranked or ranked[0].confidence < min_confidence:
                ranked.insert(0, Link(confidence=ranked[0].confidence if ranked else 0.0))
            links.append(replace(ranked[0], runners_up=tuple(ranked[1 : runners_up + 1])))
        return links

    def _rank_findings(
        self, mentions: Sequence[Mention], link_count: int
    ) -> tuple[list[Span], list[_RankedLinks]]:
        """Return the linked span of each mention's text, and its links. A cue is not part of the span."""
        spans = [find_finding(mention.text) for mention in mentions]
        findings = [
            replace(mention, text=mention.text[start:end])
            for mention, (start, end) in zip(mentions, spans, strict=True)
        ]
        cued_indices = [
            index for index, mention in enumerate(mentions) if findings[index].text != mention.text
        ]
        rankings = self._rank_mentions([*findings, *(mentions[index] for index in cued_indices)], link_count)
        for index, full_ranking in zip(cued_indices, rankings[len(mentions) :], strict=True):
            text = mentions[index].text
            if _is_cue_in_concept(text, full_ranking, findings[index].text, rankings[index]):
                spans[index], rankings[index] = (0, len(text)), full_ranking
        return spans, rankings[: len(mentions)]

    def _rank_mentions(self, mentions: Sequence[Mention], link_count: int) -> list[_RankedLinks]:
        from vocabkit.linking.confidence import compute_confidences
        from vocabkit.linking.resolution import resolve_mentions

        resolved = resolve_mentions(mentions, self.matcher, with_runners_up=link_count > 1)
        rankings = [part for parts in resolved for part in parts]
        confidence_rows = iter(compute_confidences(self.metadata.calibration, rankings, link_count).tolist())
        results = []
        for parts in resolved:
            confidences = [next(confidence_rows) for _ in parts]
            if len(parts) == 1:
                pairs = zip(parts[0].candidates, confidences[0], strict=False)
                links = [self._create_link([match], confidence) for match, confidence in pairs]
                results.append(_RankedLinks(links, parts[0].candidates[0].exact))
            else:  # a composite mention has no runners-up, and an empty one has no link
                matches = [part.candidates[0] for part in parts]
                links = [self._create_link(matches, prod(row[0] for row in confidences))] if parts else []
                results.append(_RankedLinks(links, is_exact=False))
        return results

    def _create_link(self, matches: Sequence["ConceptMatch"], confidence: float) -> Link:
        names = self.matcher.names
        concepts: dict[str, str] = {}
        for match in matches:
            ids = names.get_concept_ids(match.concept)
            concepts.update(zip(ids, names.get_concept_names(match.concept), strict=True))
        texts = (names.texts.get_text(match.row) or EXAMPLE_PLACEHOLDER for match in matches)
        matched_names = dict.fromkeys(texts)
        return Link(tuple(concepts), tuple(concepts.values()), tuple(matched_names), round(confidence, 4))


def _validate_mention(item: Mention | str, number: int) -> Mention:
    mention = Mention(item) if isinstance(item, str) else item
    if not isinstance(mention, Mention):
        raise VocabkitError(f"mention {number}: expected a str or a Mention, got {type(item).__name__}")
    validate_mention_length(mention.text, f"mention {number}")
    return mention


def _add_assertion(link: Link, assertion: Assertion, finding_text: str) -> Link:
    """A concept that is itself the negation is present: "no appetite" asserts "Loss of appetite"."""
    if assertion == "negated" and any(is_absence_of(name, finding_text) for name in link.matched_names):
        assertion = "present"
    return replace(link, assertion=assertion)


def _is_cue_in_concept(text: str, full: _RankedLinks, finding_text: str, finding: _RankedLinks) -> bool:
    """Return whether `text` names a concept together with its cue, as "absent reflexes" does.

    `full` has the links of `text`, and `finding` those of `finding_text`, which is `text` without the cue.
    """
    if not full.links or not finding.links:
        return full.is_exact
    full_link, finding_link = full.links[0], finding.links[0]
    if finding.is_exact:
        return full.is_exact and full_link.concept_ids != finding_link.concept_ids
    if full.is_exact or has_absence_word(finding_text):
        return full.is_exact
    in_text, in_name = has_absence_word(text), any(map(has_absence_word, full_link.matched_names))
    is_more_confident = full_link.confidence > finding_link.confidence
    return (in_text and in_name) or ((in_text or in_name) and is_more_confident)
