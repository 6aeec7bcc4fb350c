"""Collect the partial concepts that readers yield, and merge them into one concept for each id."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from msgspec.structs import astuple, replace

from vocabkit.progress import track_progress
from vocabkit.terminology.concepts import Concept
from vocabkit.terminology.filters import Filters
from vocabkit.terminology.ids import is_ambiguous_code, is_same_namespace, split_id

MAX_TEXT_CHARACTERS = 20_000
MAX_SUCCESSORS = 100  # followed from one retired id

# Keys of `left_out` that several readers use.
RETIRED_NAMES = "retired names"
OTHER_LANGUAGES = "names in other languages"
UNNAMED_CONCEPTS = "concepts without a name"

_PROGRESS_INTERVAL = 10_000
_CONTROL_CHARACTERS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class ConceptCollector:
    """The state of one `read_terminology` call.

    A reader yields parts: `Concept` objects that hold some of a concept's data, possibly without a name.
    It records everything else here.

    Attributes:
        filters: What to keep.
        requested_roles: The `columns` argument: roles by column name or number.
        matched_column_names: The keys of `requested_roles` that some table has.
        assigned_roles: The role of each table column that was read.
        left_out: The number of skipped items, by reason.
        preferred_names: By concept id, the current input's preferred name if it is not the first it yields.
        input_number: The number of the current input, from 1.
    """

    def __init__(self, filters: Filters, requested_roles: Mapping[str, str]) -> None:
        self.filters = filters
        self.requested_roles = requested_roles
        self.matched_column_names: set[str] = set()
        self.assigned_roles: dict[str, str] = {}
        self.left_out = Counter[str]()
        self.preferred_names: dict[str, str] = {}
        self.input_number = 0
        self._name_overrides: dict[str, str] = {}
        # Most concepts have one part, and a list for each would cost memory.
        self._first_parts: dict[str, Concept] = {}
        self._later_parts: dict[str, list[Concept]] = {}
        self._retired_ids: dict[str, None] = {}
        self._successors: dict[str, list[str]] = {}
        # For each code of the earlier inputs: its namespace, its concept's id, and whether it is an alias.
        self._earlier_codes: dict[str, list[tuple[str, str, bool]]] = {}
        self._earlier_named_ids: set[str] = set()
        self._indexed_count = 0

    def retire_concept(self, concept_id: str, successors: Iterable[str] = ()) -> None:
        """Leave a concept out, and make its ids resolve to `successors`."""
        self._retired_ids[concept_id] = None
        self.add_successors(concept_id, successors)

    def add_successors(self, concept_id: str, successors: Iterable[str]) -> None:
        """Record replacements, which take effect if any record retires `concept_id`."""
        for successor in successors:
            self._successors.setdefault(concept_id, []).append(successor)

    def check_language(self, language: str) -> bool:
        """Return whether to keep a name in `language`. If not, count it in `left_out`."""
        is_requested = self.filters.language.matches(language)
        if not is_requested:
            self.left_out[OTHER_LANGUAGES] += 1
        return is_requested

    def add_input(self, parts: Iterable[Concept], *, is_user_table: bool) -> None:
        """Add the parts of one input.

        Its ids may be other forms of earlier inputs' ids, or their retired ids if `is_user_table`.
        """
        self.input_number += 1
        self._index_earlier_inputs()
        with track_progress("reading the glossary") as advance:
            for number, part in enumerate(parts, 1):
                concept_id = part.id
                if self._earlier_codes and part.id != part.name:
                    concept_id = self._resolve_id(part, follow_aliases=is_user_table)
                if self._first_parts.setdefault(concept_id, part) is not part:
                    self._later_parts.setdefault(concept_id, []).append(part)
                if number % _PROGRESS_INTERVAL == 0:
                    advance(_PROGRESS_INTERVAL, "records")
        for concept_id, name in self.preferred_names.items():
            if concept_id not in self._earlier_named_ids:
                self._name_overrides[concept_id] = name
        self.preferred_names.clear()

    def build_concepts(self) -> list[Concept]:
        """Merge the parts, and return the current concepts that pass the filters. Call it once."""
        for retired_id in self._retired_ids:
            parts = (
                self._first_parts.pop(retired_id, Concept(retired_id, "")),
                *self._later_parts.pop(retired_id, ()),
            )
            other_ids = (retired_id, *(alias for part in parts for alias in part.other_ids))
            xrefs = tuple(xref for part in parts for xref in part.xrefs)
            for current_id in self._find_current_ids(retired_id):
                inherited = Concept(current_id, "", other_ids=other_ids, xrefs=xrefs)
                self._later_parts.setdefault(current_id, []).append(inherited)
        self.left_out["retired concepts"] += len(self._retired_ids)
        concepts = [self._pop_concept(concept_id) for concept_id in list(self._first_parts)]
        self.left_out[UNNAMED_CONCEPTS] += sum(bool(item.synonyms) and not item.name for item in concepts)
        self.left_out["inexact synonyms"] += sum(len(concept.related) for concept in concepts)
        return self.filters.apply(concepts, self.left_out)

    def _index_earlier_inputs(self) -> None:
        for concept_id, first_part in islice(self._first_parts.items(), self._indexed_count, None):
            parts = first_part, *self._later_parts.get(concept_id, ())
            if any(part.name for part in parts):
                self._earlier_named_ids.add(concept_id)
            if concept_id == first_part.name:  # the file has no ids
                continue
            for alias in {concept_id, *(alias for part in parts for alias in part.other_ids)}:
                prefix, code = split_id(alias)
                entry = prefix or first_part.namespace, concept_id, alias != concept_id
                self._earlier_codes.setdefault(code, []).append(entry)
        self._indexed_count = len(self._first_parts)

    def _resolve_id(self, part: Concept, *, follow_aliases: bool) -> str:
        """Return the id of the earlier concept that `part` belongs to, or else an id of its own."""
        prefix, code = split_id(part.id)
        prefix = prefix or part.namespace
        entries = self._earlier_codes.get(code, ())
        matches = [
            (concept_id, is_alias)
            for namespace, concept_id, is_alias in entries
            if is_same_namespace(namespace, prefix)
            and (concept_id == part.id or namespace == prefix or not is_ambiguous_code(code))
        ]
        candidates = [concept_id for concept_id, is_alias in matches if not is_alias]
        if follow_aliases:
            current_ids = [
                current for candidate in candidates for current in self._find_current_ids(candidate)
            ]
            candidates = current_ids or [concept_id for concept_id, _ in matches]
        if len(candidates) == 1:
            return candidates[0]
        has_collision = any(
            concept_id == part.id and not is_same_namespace(namespace, prefix)
            for namespace, concept_id, _ in entries
        )
        return f"{prefix}:{part.id}" if has_collision else part.id

    def _find_current_ids(self, concept_id: str) -> list[str]:
        """Follow successors transitively, because a successor may have been retired too."""
        queue = [concept_id]
        for queued_id in queue:
            if queued_id in self._retired_ids and len(queue) < MAX_SUCCESSORS:
                successors = self._successors.get(queued_id, [])[:MAX_SUCCESSORS]
                queue += [successor for successor in successors if successor not in queue]
        return [item for item in queue if item in self._first_parts and item not in self._retired_ids]

    def _pop_concept(self, concept_id: str) -> Concept:
        """Remove the parts of `concept_id`, and return them as one normalized concept."""
        concept = self._first_parts.pop(concept_id)
        if later_parts := self._later_parts.pop(concept_id, None):
            concept = _merge_parts([concept, *later_parts])
        normalize = self._normalize_texts
        preferred = normalize([self._name_overrides.get(concept_id) or concept.name])
        names = normalize([*preferred, concept.name, *concept.synonyms, *concept.abbreviations, *concept.lay])
        return Concept(
            id=normalize_text(concept_id),
            name=preferred[0] if preferred else "",
            synonyms=names[len(preferred) :],
            definitions=normalize(concept.definitions),
            related=normalize(concept.related, exclude=names),
            namespace=concept.namespace,
            abbreviations=normalize(concept.abbreviations, exclude=preferred),
            lay=normalize(concept.lay, exclude=preferred),
            other_ids=normalize(concept.other_ids, exclude=[concept_id]),
            xrefs=normalize(concept.xrefs, exclude=[concept_id]),
            parents=normalize(concept.parents, exclude=[concept_id]),
            types=normalize(concept.types),
            sources=normalize(concept.sources),
        )

    def _normalize_texts(self, texts: Sequence[str], exclude: Sequence[str] = ()) -> tuple[str, ...]:
        """Return the distinct normalized `texts`, without the empty, overlong and excluded ones."""
        if not texts:
            return ()
        distinct = dict.fromkeys(filter(None, map(normalize_text, texts)))
        for text in exclude:
            distinct.pop(text, None)
        if max(map(len, distinct), default=0) <= MAX_TEXT_CHARACTERS:
            return tuple(distinct)
        valid = tuple(text for text in distinct if len(text) <= MAX_TEXT_CHARACTERS)
        self.left_out[f"texts of over {MAX_TEXT_CHARACTERS:,} characters"] += len(distinct) - len(valid)
        return valid


def normalize_text(text: str) -> str:
    """Return `text` in NFC, with single spaces and without control characters or ANSI escape codes."""
    text = unicodedata.normalize("NFC", text)
    if text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(_CONTROL_CHARACTERS.sub(" ", text).split())


def _merge_parts(parts: Sequence[Concept]) -> Concept:
    """Take the first nonempty value of each string field, and concatenate the tuple fields."""
    fields: list[Any] = [
        next(filter(None, values), "") if isinstance(values[0], str) else tuple(chain.from_iterable(values))
        for values in zip(*map(astuple, parts), strict=True)
    ]
    return replace(Concept(*fields), synonyms=tuple(name for part in parts for name in part.names))
