"""The spaCy component `vocabkit_linker`, a drop-in replacement for scispaCy's `scispacy_linker`."""

from functools import cached_property
from typing import NamedTuple

from spacy.language import Language
from spacy.tokens import Doc, Span

from vocabkit.linking.linker import Linker
from vocabkit.linking.mentions import Mention
from vocabkit.linking.settings import DEFAULT_MIN_CONFIDENCE, MAX_RUNNERS_UP, validate_link_options


class Entity(NamedTuple):
    """A concept, with the fields of scispaCy's `Entity`."""

    concept_id: str
    canonical_name: str
    aliases: list[str]
    types: list[str]
    definition: str | None


class KnowledgeBase:
    """The concepts of an index, with the interface of scispaCy's `KnowledgeBase`."""

    def __init__(self, linker: Linker) -> None:
        self._linker = linker

    @cached_property
    def cui_to_entity(self) -> dict[str, Entity]:
        """Each concept, by its id."""
        return {
            concept.id: Entity(
                concept_id=concept.id,
                canonical_name=concept.name,
                aliases=list(concept.synonyms),
                types=list(concept.types),
                definition=next(iter(concept.definitions), None),
            )
            for concept in self._linker.terminology.concepts
        }


@Language.factory(
    "vocabkit_linker",
    assigns=["span._.kb_ents", "span._.assertion", "token.ent_kb_id"],
    requires=["doc.ents"],
)
class LinkerComponent:
    """Set `kb_id_`, `_.kb_ents` and `_.assertion` on each entity of a document.

    Args:
        nlp: The pipeline, which spaCy passes.
        name: The component's name, which spaCy passes.
        index: The directory that `index` wrote.
        threshold: The minimum confidence of a code, and of the `(id, confidence)` pairs in `_.kb_ents`.
        max_entities_per_mention: The maximum number of links in `_.kb_ents`.
        resolve_abbreviations: If false, the document's text determines only the assertion.

    Raises:
        VocabkitError: An option is out of range, or the index does not load.
    """

    def __init__(
        self,
        nlp: Language,
        name: str,
        index: str,
        threshold: float = DEFAULT_MIN_CONFIDENCE,
        max_entities_per_mention: int = 5,
        resolve_abbreviations: bool = True,
    ) -> None:
        self.threshold, self.resolve_abbreviations = threshold, resolve_abbreviations
        self.runners_up = min(max_entities_per_mention - 1, MAX_RUNNERS_UP)
        validate_link_options(threshold, self.runners_up)
        self.linker = Linker.load(index)
        self.kb = KnowledgeBase(self.linker)
        Span.set_extension("kb_ents", default=[], force=True)
        Span.set_extension("assertion", default="", force=True)

    def __call__(self, doc: Doc) -> Doc:
        text = doc.text
        mentions = [
            Mention(entity.text, text, type=entity.label_, start=entity.start_char, end=entity.end_char)
            for entity in doc.ents
        ]
        links = self.linker.link(
            mentions,
            min_confidence=self.threshold,
            runners_up=self.runners_up,
            resolve_abbreviations=self.resolve_abbreviations,
        )
        for entity, link in zip(doc.ents, links, strict=True):
            entity._.kb_ents = [
                (concept_id, candidate.confidence)
                for candidate in (link, *link.runners_up)
                if candidate.confidence >= self.threshold
                for concept_id in candidate.concept_ids
            ]
            entity._.assertion = link.assertion
            for token in entity:
                token.ent_kb_id_ = link.concept_id
        return doc
