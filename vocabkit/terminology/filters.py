"""Select part of a terminology by language, source vocabulary, semantic type and branch."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from vocabkit.errors import VocabkitError
from vocabkit.terminology.concepts import Concept, Terminology
from vocabkit.terminology.ids import normalize_namespace, split_id

OTHER_SOURCES = "concepts of other sources"
OTHER_TYPES = "concepts of other types"

# ISO 639-1, then the UMLS code, the three-letter ISO code where it differs, and the English name.
_LANGUAGES = """
    ar ara arabic, cs cze ces czech, da dan danish, de ger deu german, el gre ell greek, en eng english,
    es spa spanish, et est estonian, eu baq eus basque, fi fin finnish, fr fre fra french, he heb hebrew,
    hr scr hrv croatian, hu hun hungarian, is isl ice icelandic, it ita italian, ja jpn japanese,
    ko kor korean, lt lit lithuanian, lv lav latvian, nl dut nld dutch, no nor norwegian, pl pol polish,
    pt por portuguese, ru rus russian, sv swe swedish, tr tur turkish, uk ukr ukrainian, zh chi zho chinese
"""
_LANGUAGE_CODES = {name: names[0] for names in map(str.split, _LANGUAGES.split(",")) for name in names}
_MAX_LISTED_VALUES = 40


@lru_cache(maxsize=1024)
def normalize_language(language: str) -> str:
    """Return the ISO 639-1 code of a language name, code or tag.

    >>> normalize_language("SPA"), normalize_language("en-GB"), normalize_language("French")
    ('es', 'en', 'fr')
    """
    name = language.strip().lower().replace("_", "-").partition("-")[0]
    return _LANGUAGE_CODES.get(name, name)


class Filter:
    """Test values against those that `option` requests, and record every value that was tested.

    Attributes:
        requested: The requested values as written, by normalized value. If empty, every value matches.
    """

    def __init__(self, option: str, values: Iterable[str], normalize: Callable[[str], str]) -> None:
        self._option, self._normalize = option, normalize
        self.requested = {normalize(value): value for value in values}
        self._results: dict[str, bool] = {}

    def matches(self, value: str) -> bool:
        """Return whether `value` passes the filter."""
        result = self._results.get(value)
        if result is None:
            result = self._results[value] = not self.requested or self._normalize(value) in self.requested
        return result

    def matches_any(self, values: Iterable[str]) -> bool:
        """Return whether one of `values` passes. It does not short-circuit, so that all are recorded."""
        return not self.requested or sum(map(self.matches, values)) > 0

    def get_seen_values(self) -> list[str]:
        """Return the distinct values that were tested, sorted."""
        return sorted(filter(None, self._results))

    def validate(self) -> None:
        """Raise `VocabkitError` if a requested value never occurred, which suggests a misspelling."""
        seen_values = self.get_seen_values()
        known_values = set(map(self._normalize, seen_values))
        for normalized, value in self.requested.items():
            if normalized not in known_values:
                choices = ", ".join(seen_values[:_MAX_LISTED_VALUES]) or "none"
                if len(seen_values) > _MAX_LISTED_VALUES:
                    choices += " and more"
                raise VocabkitError(f"{self._option} {value}: not in the glossary, which has {choices}")


class Filters:
    """All filters of `read_terminology`. Readers of large releases apply them early to save memory.

    Attributes:
        language: The filter of names.
        source: The filter of source vocabularies.
        type: The filter of semantic types.
        branches: The ids or preferred names of the requested roots.
        descendants: Indirect descendants by ancestor id, from a release's transitive closure table.
        edge_sources: The sources that assert each (parent, child) edge. A path stays within one source.
    """

    def __init__(
        self, languages: Sequence[str], sources: Sequence[str], types: Sequence[str], branches: Sequence[str]
    ) -> None:
        languages = _as_list(languages) or ["en"]
        self.language = Filter("--language", [] if "all" in languages else languages, normalize_language)
        self.source = Filter("--source", _as_list(sources), normalize_namespace)
        self.type = Filter("--semantic-type", _as_list(types), str.casefold)
        self.branches = _as_list(branches)
        self.descendants: dict[str, list[str]] = {}
        self.edge_sources: dict[tuple[str, str], tuple[str, ...]] = {}

    def apply(self, concepts: list[Concept], left_out: Counter[str]) -> list[Concept]:
        """Return the named concepts that pass, and count the others in `left_out`.

        A concept without a name may still connect a branch.
        """
        branch_ids = self._find_branch_ids(concepts) if self.branches else None
        selected = []
        for concept in concepts:
            if not concept.name:
                continue
            if self.source.requested and not self.source.matches_any(_get_sources(concept)):
                left_out[OTHER_SOURCES] += 1
            elif not self.type.matches_any(concept.types):
                left_out[OTHER_TYPES] += 1
            elif branch_ids is not None and concept.id not in branch_ids:
                left_out["concepts of other branches"] += 1
            else:
                selected.append(concept)
        self.source.validate()
        self.type.validate()
        return selected

    def _find_branch_ids(self, concepts: list[Concept]) -> set[str]:
        """Return the ids of the roots and of all their descendants."""
        terminology = Terminology(concepts)
        children = {ancestor: list(ids) for ancestor, ids in self.descendants.items()}
        for concept in concepts:
            for parent in concept.parents:
                for parent_id in [match.id for match in terminology.resolve(parent)] or [parent]:
                    children.setdefault(parent_id, []).append(concept.id)
        if not children:
            raise VocabkitError(f"--branch {self.branches[0]}: no concept of the glossary has a parent")

        parents = Terminology(Concept(parent_id, "") for parent_id in children)  # a subset may lack the root
        stack: list[tuple[str, str]] = []  # a concept id, and the source of the path to it
        for root in self.branches:
            name_matches = (concept for concept in concepts if concept.name.casefold() == root.casefold())
            matches = terminology.resolve(root) or parents.resolve(root) or tuple(name_matches)
            if not matches:
                raise VocabkitError(f"--branch {root}: no concept has this id or preferred name")
            stack += [(concept.id, "") for concept in matches]

        visited = set(stack)
        while stack:
            parent, path_source = stack.pop()
            for child in children.get(parent, ()):
                for source in self.edge_sources.get((parent, child), (path_source,)):
                    if path_source in ("", source) and (child, source) not in visited:
                        visited.add((child, source))
                        stack.append((child, source))
        return {concept_id for concept_id, _ in visited}


def _as_list(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _get_sources(concept: Concept) -> Sequence[str]:
    return concept.sources or [split_id(concept.id)[0] or concept.namespace]
