"""The OMOP Common Data Model's vocabulary tables, as Athena distributes them."""

import re
from collections.abc import Iterator, Sequence
from sys import intern

from vocabkit.errors import VocabkitError
from vocabkit.terminology.collector import UNNAMED_CONCEPTS, ConceptCollector
from vocabkit.terminology.concepts import Concept
from vocabkit.terminology.filters import OTHER_SOURCES, OTHER_TYPES
from vocabkit.terminology.ids import split_id
from vocabkit.terminology.readers.files import GlossaryFile, iter_rows
from vocabkit.terminology.readers.markup import split_semantic_tag

RELEASE_FILES = re.compile(r"CONCEPT(?:_SYNONYM|_RELATIONSHIP|_ANCESTOR)?\.[ct]sv(?:\.\w{2,3})?", re.I)
SIDE_FILES = re.compile(r"CONCEPT_(?:SYNONYM|RELATIONSHIP|ANCESTOR)\.[ct]sv(?:\.\w{2,3})?", re.I)

_CONCEPT_COLUMNS = (
    *("concept_id", "concept_name", "domain_id", "vocabulary_id"),
    *("concept_class_id", "concept_code", "invalid_reason"),
)
_SYNONYM_COLUMNS = ("concept_id", "concept_synonym_name", "language_concept_id")
_RELATIONSHIP_COLUMNS = ("concept_id_1", "concept_id_2", "relationship_id", "invalid_reason")
_ANCESTOR_COLUMNS = ("ancestor_concept_id", "descendant_concept_id", "min_levels_of_separation")
_VALID = ("", "NA", "NULL", "\\N")  # values of invalid_reason, also as R or a database exports it
_ENGLISH_ID = "4180186"
_REPLACEMENT_RELATIONSHIPS = ("Concept replaced by", "Concept same_as to")


def is_omop(file: GlossaryFile) -> bool:
    """Return whether `file` has the header of one of the vocabulary tables."""
    return any(
        file.find_header(*columns)
        for columns in (_CONCEPT_COLUMNS, _SYNONYM_COLUMNS, _RELATIONSHIP_COLUMNS, _ANCESTOR_COLUMNS)
    )


def read_omop(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read CONCEPT, and then the tables that refer to it."""
    if not any(file.find_header(*_CONCEPT_COLUMNS) for file in files):
        raise VocabkitError(f"{files[0]}: has no concepts; give CONCEPT.csv, whose side files are read too")
    release = _Release(files, collector)
    yield from release.read_concepts()
    yield from release.read_synonyms()
    yield from release.read_ancestors()
    yield from release.read_relationships()


class _Release:
    """The tables of one download. `read_concepts` fills the attributes that the other methods use."""

    def __init__(self, files: Sequence[GlossaryFile], collector: ConceptCollector) -> None:
        self.files, self.collector, self.filters = files, collector, collector.filters
        self.selected_ids: set[str] = set()
        self.retired_ids: set[str] = set()
        self.root_ids: set[str] = set()  # a superset, because `Filters` resolves the roots
        self.languages = {_ENGLISH_ID: "English", "0": "English"}  # 0 means unknown

    def read_concepts(self) -> Iterator[Concept]:
        collector, filters = self.collector, self.filters
        filters.language.matches("English")  # records it as present, even if no concept passes
        root_names = {root.casefold() for root in filters.branches}
        root_codes = {split_id(root)[1] for root in filters.branches}
        self.root_ids.update(root_codes)
        for row in iter_rows(self.files, *_CONCEPT_COLUMNS):
            concept_id, name, domain, vocabulary, concept_class, code, invalid_reason = row
            if root_names and (name.casefold() in root_names or split_id(code)[1] in root_codes):
                self.root_ids.add(concept_id)
            if name.endswith(" language") and name.count(" ") == 1:
                self.languages[concept_id] = name.removesuffix(" language")
            types, xrefs = (intern(domain), intern(concept_class)), (f"{vocabulary}:{code}",)
            if invalid_reason.strip() not in _VALID:
                self.retired_ids.add(concept_id)
                collector.retire_concept(concept_id)
                yield Concept(concept_id, "", xrefs=xrefs)
            elif not filters.source.matches(vocabulary):
                collector.left_out[OTHER_SOURCES] += 1
            elif not filters.branches and not filters.type.matches_any(types):
                collector.left_out[OTHER_TYPES] += 1
            elif not name.strip():  # CPT4, until Athena's script has fetched its names
                collector.left_out[UNNAMED_CONCEPTS] += 1
            else:
                self.selected_ids.add(concept_id)
                name = name if collector.check_language("English") else ""
                sources = (intern(vocabulary),)
                yield Concept(concept_id, name, namespace="OMOP", xrefs=xrefs, types=types, sources=sources)

    def read_synonyms(self) -> Iterator[Concept]:
        """Yield the synonyms, which include the fully specified names of SNOMED CT."""
        for concept_id, name, language_id in iter_rows(self.files, *_SYNONYM_COLUMNS):
            language = self.languages.get(language_id.strip(), language_id)
            if concept_id in self.selected_ids and self.collector.check_language(language):
                yield Concept(concept_id, split_semantic_tag(name)[0])

    def read_ancestors(self) -> Iterator[Concept]:
        for ancestor, descendant, distance in iter_rows(self.files, *_ANCESTOR_COLUMNS):
            if distance not in ("0", "1"):  # 0 also links a drug class to its equivalent ingredient
                if ancestor in self.root_ids:
                    self.filters.descendants.setdefault(ancestor, []).append(descendant)
            elif ancestor != descendant and (descendant in self.selected_ids or self.filters.branches):
                yield Concept(descendant, "", parents=(ancestor,))

    def read_relationships(self) -> Iterator[Concept]:
        """Yield the parents, and record the successors of retired concepts."""
        replaced_ids: set[str] = set()
        mappings: dict[str, list[str]] = {}
        for source_id, target_id, relationship, invalid_reason in iter_rows(
            self.files, *_RELATIONSHIP_COLUMNS
        ):
            if invalid_reason.strip() not in _VALID:
                continue
            if relationship == "Is a" and (source_id in self.selected_ids or self.filters.branches):
                yield Concept(source_id, "", parents=(target_id,))
            elif relationship in _REPLACEMENT_RELATIONSHIPS and source_id in self.retired_ids:
                replaced_ids.add(source_id)
                self.collector.add_successors(source_id, [target_id])
            elif relationship == "Maps to" and source_id in self.retired_ids:
                mappings.setdefault(source_id, []).append(target_id)
        for source_id, target_ids in mappings.items():
            # If there are several targets, each covers only a part of the meaning.
            if source_id not in replaced_ids and len(target_ids) == 1:
                self.collector.add_successors(source_id, target_ids)
