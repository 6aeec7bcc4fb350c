"""The `Concept` and `Terminology` types."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path

import msgspec

from vocabkit.terminology.ids import is_ambiguous_code, is_same_namespace, split_id

_PLURAL_SUFFIX = re.compile(r"(?<=ch)es\b|(?<!s)s\b")


class Concept(msgspec.Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    """One meaning and its names.

    Attributes:
        id: The identifier. It equals `name` if the file has no ids.
        name: The preferred name.
        synonyms: All other names.
        definitions: Descriptions of the meaning.
        related: Broad, narrow and related synonyms. Their meaning differs, so they are not names.
        namespace: The vocabulary of an id without a prefix, if the format implies one.
        abbreviations: The `synonyms` that are abbreviations.
        lay: The `synonyms` that patients use.
        other_ids: Alternative ids, and the ids of the retired concepts that this one replaces.
        xrefs: The concept's codes in other vocabularies.
        parents: The ids of the direct parents.
        types: The semantic types.
        sources: The source vocabularies.
    """

    # Linking indexes store the fields by position, so a new field must come last.
    id: str
    name: str
    synonyms: tuple[str, ...] = ()
    definitions: tuple[str, ...] = ()
    related: tuple[str, ...] = ()
    namespace: str = ""
    abbreviations: tuple[str, ...] = ()
    lay: tuple[str, ...] = ()
    other_ids: tuple[str, ...] = ()
    xrefs: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The preferred name, followed by the synonyms."""
        return (self.name, *self.synonyms)

    @property
    def kinds(self) -> tuple[str, ...]:
        """For each of `names`: `preferred`, `synonym`, `abbreviation` or `lay`."""
        kinds = dict.fromkeys(self.lay, "lay") | dict.fromkeys(self.abbreviations, "abbreviation")
        return ("preferred", *(kinds.get(name, "synonym") for name in self.synonyms))


class Terminology:
    """A set of concepts, and a record of how they were read.

    Attributes:
        concepts: One concept for each id, in order of first occurrence.
        formats: The names of the file formats.
        left_out: The number of items that were skipped, by reason.
        columns: The role of each column of a user's table.
        files: Every file that was read, including a release's side files.
    """

    def __init__(
        self,
        concepts: Iterable[Concept],
        formats: Iterable[str] = (),
        left_out: Mapping[str, int] | None = None,
        columns: Mapping[str, str] | None = None,
        files: Iterable[Path] = (),
    ) -> None:
        self.concepts = tuple(concepts)
        self.formats = tuple(formats)
        self.left_out = dict(left_out or {})
        self.columns = dict(columns or {})
        self.files = tuple(files)

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the ids, names and definitions, independent of file names and formats."""
        digest = hashlib.sha256()
        for concept in self.concepts:
            digest.update(msgspec.json.encode(msgspec.structs.astuple(concept)[:5]))
        return digest.hexdigest()[:16]

    def terms(self) -> list[str]:
        """Return the distinct names and synonyms of all concepts."""
        return list(dict.fromkeys(name for concept in self.concepts for name in concept.names))

    def count_contents(self) -> dict[str, int]:
        """Return the number of concepts, names, definitions and so on."""
        return {
            "concepts": len(self.concepts),
            "names": sum(1 + len(concept.synonyms) for concept in self.concepts),
            "abbreviations": sum(len(concept.abbreviations) for concept in self.concepts),
            "lay names": sum(len(concept.lay) for concept in self.concepts),
            "definitions": sum(len(concept.definitions) for concept in self.concepts),
            "other ids": sum(len(concept.other_ids) for concept in self.concepts),
            "cross-references": sum(len(concept.xrefs) for concept in self.concepts),
            "parents": sum(len(concept.parents) for concept in self.concepts),
        }

    def format_summary(self) -> str:
        """Return one line that says what was read and what was left out."""
        counts = self.count_contents()
        contents = format_counts({key: counts[key] for key in ("concepts", "names", "definitions")})
        summary = f"glossary ({', '.join(self.formats)}): {', '.join(contents)}"
        ignored = [f"the column {name[:40]}" for name, role in self.columns.items() if role == "ignore"]
        left_out = format_counts(self.left_out) + ignored[:10]
        return f"{summary}; left out {', '.join(left_out)}" if left_out else summary

    def resolve(self, concept_id: str) -> tuple[Concept, ...]:
        """Look up an id.

        Args:
            concept_id: An id, with or without a prefix, or its URL.

        Returns:
            The concepts that have it as their id, else in `other_ids`, else in `xrefs`. The result is empty
            if the id is unknown, or if it has no prefix and several vocabularies have its code.

        >>> gout = Concept("MESH:D006073", "gout", other_ids=("OMIM:138900",))
        >>> [len(Terminology([gout]).resolve(id)) for id in ("D006073", "138900", "HP:138900")]
        [1, 1, 0]
        """
        if concept := self._concepts_by_id.get(concept_id.strip()):
            return (concept,)
        prefix, code = split_id(concept_id)
        matches = self._id_index.find(prefix, code) or self._other_id_index.find(prefix, code)
        if matches or (not prefix and is_ambiguous_code(code)):
            return matches
        return self._xref_index.find(prefix, code)

    @cached_property
    def _concepts_by_id(self) -> dict[str, Concept]:
        return {concept.id: concept for concept in self.concepts}

    @cached_property
    def _id_index(self) -> "_CodeIndex":
        return _CodeIndex(self.concepts, lambda concept: (concept.id,))

    @cached_property
    def _other_id_index(self) -> "_CodeIndex":
        return _CodeIndex(self.concepts, lambda concept: concept.other_ids)

    @cached_property
    def _xref_index(self) -> "_CodeIndex":
        return _CodeIndex(self.concepts, lambda concept: concept.xrefs)


class _CodeIndex:
    """Concepts by the code part of the ids that `get_ids` returns."""

    def __init__(self, concepts: Iterable[Concept], get_ids: Callable[[Concept], Iterable[str]]) -> None:
        self._entries: dict[str, list[tuple[str, Concept]]] = {}
        for concept in concepts:
            for prefix, code in map(split_id, get_ids(concept)):
                self._entries.setdefault(code, []).append((prefix or concept.namespace, concept))

    def find(self, prefix: str, code: str) -> tuple[Concept, ...]:
        """Return the concepts with `code` in the namespace `prefix`, unless their namespaces conflict."""
        matches = [entry for entry in self._entries.get(code, ()) if is_same_namespace(entry[0], prefix)]
        concepts = {concept.id: concept for _, concept in matches}
        if len(concepts) > 1 and not all(is_same_namespace(other, matches[0][0]) for other, _ in matches):
            return ()
        return tuple(concepts.values())


def format_counts(counts: Mapping[str, int]) -> list[str]:
    """Return a phrase for each nonzero count, whose key is a plural noun phrase.

    >>> format_counts({"names": 1200, "parents": 0, "inexact matches": 1})
    ['1,200 names', '1 inexact match']
    """
    return [
        f"{count:,} {noun if count > 1 else _PLURAL_SUFFIX.sub('', noun, count=1)}"
        for noun, count in counts.items()
        if count
    ]
