"""The UMLS Metathesaurus in Rich Release Format, by chapter 3 of NLM's UMLS Reference Manual.

RxNorm's release uses the same format under other file names.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter
from string import ascii_lowercase
from sys import intern

from vocabkit.errors import VocabkitError
from vocabkit.io.archives import concatenate_entries
from vocabkit.io.tables import TableError
from vocabkit.terminology.collector import OTHER_LANGUAGES, ConceptCollector
from vocabkit.terminology.concepts import Concept
from vocabkit.terminology.filters import OTHER_TYPES
from vocabkit.terminology.readers.files import GlossaryFile
from vocabkit.terminology.readers.markup import (
    is_snomed_source,
    split_semantic_tag,
    strip_html,
    strip_snomed_markup,
)

_FIELD_COUNTS = {"MRCONSO": 18, "MRDEF": 8, "MRSTY": 6, "MRREL": 16, "MRHIER": 9, "MRCUI": 7}
_FIELD_COUNTS |= {"RXNREL": 16, "RXNCUI": 5}
_TABLE_ALIASES = {"RXNCONSO": "MRCONSO", "RXNSTY": "MRSTY"}
_SUFFIX = r"\.RRF(?:\.a[a-z])?(?:\.\w{2,3})?"  # the full release splits files into .aa.gz, .ab.gz and so on
RELEASE_FILES = re.compile(rf"(?:{'|'.join([*_FIELD_COUNTS, *_TABLE_ALIASES])}){_SUFFIX}", re.I)
SIDE_FILES = re.compile(rf"(?:MRDEF|MRSTY|MRREL|MRHIER|MRCUI|RXNSTY|RXNREL|RXNCUI){_SUFFIX}", re.I)
_PART_SUFFIX = re.compile(r"\.RRF\.(a[a-z])\b", re.I)
_ATOM_LINE = re.compile(r"^(?:C\d{7}|\d+)\|[A-Z]{3}\|[PSps]?\|(?:[^|\n]*\|){14}", re.M)
_ABBREVIATION_TYPES = {"AA", "AB", "ACR", "MTH_ACR"}  # term types
_PREFERRED_TYPES = {"MH", "NM", "PN", "PT"}
_LAY_SOURCES = {"CHV", "MEDLINEPLUS"}
_UNSUPPRESSED = ("N", "")  # of SUPPRESS, O marks obsolete names, and E and Y ambiguous ones
_RXNORM_SYNONYMS = {"PSN", "SY", "TMSY", "ET"}  # RxNorm's other term types are normalized names
# Values of RELA by which the second concept specializes the first.
_RXNORM_CHILD_RELATIONS = {"isa", "tradename_of", "form_of", "has_ingredient", "consists_of"}
# The field indices of an atom, which is a row of MRCONSO.
_CUI, _LAT, _TS, _STT, _ISPREF, _AUI = 0, 1, 2, 4, 6, 7
_SAB, _TTY, _CODE, _STR, _SUPPRESS = 11, 12, 13, 14, 16


def is_umls(file: GlossaryFile) -> bool:
    """Return whether `file` is named like an RRF table, or starts with rows of MRCONSO."""
    return bool(RELEASE_FILES.fullmatch(file.name) or _ATOM_LINE.search(file.head[:2000]))


def is_umls_part(file: GlossaryFile) -> bool:
    """Return whether `file` is one part of a split table, such as `MRCONSO.RRF.ab.gz`."""
    return bool(RELEASE_FILES.fullmatch(file.name) and _PART_SUFFIX.search(file.name))


def read_umls(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read MRCONSO, and then the tables that refer to it."""
    tables: dict[str, list[GlossaryFile]] = {table: [] for table in _FIELD_COUNTS}
    parts: dict[str, list[GlossaryFile]] = {}
    for file in files:
        table = file.name.split(".")[0].upper() if RELEASE_FILES.fullmatch(file.name) else "MRCONSO"
        files_by_table = parts if is_umls_part(file) else tables
        files_by_table.setdefault(_TABLE_ALIASES.get(table, table), []).append(file)
    for table, table_parts in parts.items():
        tables[table].append(_join_parts(table_parts))
    if not tables["MRCONSO"]:
        raise VocabkitError(f"{files[0]}: contains no names; give MRCONSO.RRF, whose side files are read too")
    if collector.filters.type.requested and not tables["MRSTY"]:
        raise VocabkitError(
            f"{files[0]}: --semantic-type needs MRSTY.RRF or RXNSTY.RRF in the same directory"
        )
    release = _Release(tables, collector)
    return chain(
        release.read_names(), release.read_definitions(), release.read_parents(), release.read_old_ids()
    )


def _join_parts(parts: Sequence[GlossaryFile]) -> GlossaryFile:
    """Concatenate `parts` by suffix. Of a part and its decompressed copy in one directory, one is used."""
    unique = {(_PART_SUFFIX.findall(part.name)[0].lower(), part.entry.path.parent): part for part in parts}
    keys = sorted(unique)
    for (suffix, _), letter in zip(keys, ascii_lowercase, strict=False):
        if suffix != f"a{letter}":
            reason = f"a{letter} is missing" if suffix[1] > letter else f"{suffix} is given twice"
            raise VocabkitError(f"{unique[keys[-1]]}: the part .{reason}; give each part of one release")
    return GlossaryFile(concatenate_entries([unique[key].entry for key in keys]), parts[0].encoding)


def _rank_atom(atom: Sequence[str]) -> int:
    """Rank highest the atom that TS, STT and ISPREF mark, and then a source's own preferred term.

    RXNCONSO leaves those fields empty. There, RxNorm's normalized name ranks highest.
    """
    flags = atom[_TS] == "P", atom[_STT] == "PF", atom[_ISPREF] == "Y"
    is_rxnorm = atom[_SAB] == "RXNORM"
    is_preferred = atom[_TTY] not in _RXNORM_SYNONYMS if is_rxnorm else atom[_TTY] in _PREFERRED_TYPES
    rank = 0  # a bit field, since one rank per concept stays in memory
    for bit in (atom[_LAT] == "ENG", is_rxnorm and atom[_CUI].isdecimal(), all(flags), is_preferred, *flags):
        rank = 2 * rank + bit
    return rank


def _normalize_name(atom: Sequence[str]) -> str:
    """Return STR without markup or a semantic tag. The source MTH republishes SNOMED CT's names."""
    if not (is_snomed_source(atom[_SAB]) or atom[_SAB] == "MTH"):
        return strip_html(atom[_STR])
    is_fully_specified = atom[_TTY] in ("FN", "MTH_FN")
    return split_semantic_tag(strip_snomed_markup(atom[_STR]), is_fully_specified=is_fully_specified)[0]


class _Release:
    """The tables of one release. `read_names` fills the attributes that the other methods use."""

    def __init__(self, tables: dict[str, list[GlossaryFile]], collector: ConceptCollector) -> None:
        self.tables, self.collector, self.filters = tables, collector, collector.filters
        self.ranks: dict[str, int] = {}  # of each selected concept's preferred atom
        self.source_languages: dict[str, str] = {}  # MRDEF has no language field
        self.parent_cuis: dict[str, str] = {}  # by atom id, because MRHIER names parents by atom

    def read_names(self) -> Iterator[Concept]:
        types = self._read_types()
        if not self.tables["MRREL"]:
            rows = self._iter_rows("MRHIER")
            self.parent_cuis = {row[3]: "" for row in rows if self.filters.source.matches(row[4])}
        for cui, group in groupby(self._iter_atoms(), itemgetter(_CUI)):
            # A branch may pass through concepts of other types, so with branches the filter applies later.
            if not self.filters.branches and not self.filters.type.matches_any(types.get(cui, ())):
                self.collector.left_out[OTHER_TYPES] += 1
                continue
            atoms = list(group)
            preferred = max(atoms, key=_rank_atom)
            rank = _rank_atom(preferred)
            if rank > self.ranks.get(cui, -1):
                if cui in self.ranks:  # the file is not sorted
                    self.collector.preferred_names[cui] = preferred[_STR]
                self.ranks[cui] = rank
            xrefs = (f"{atom[_SAB]}:{atom[_CODE]}" for atom in atoms if atom[_CODE] not in ("", "NOCODE"))
            yield Concept(
                cui,
                preferred[_STR],
                tuple(dict.fromkeys(atom[_STR] for atom in atoms)),
                namespace="RXNORM" if cui.isdecimal() else "UMLS",
                abbreviations=tuple(atom[_STR] for atom in atoms if atom[_TTY] in _ABBREVIATION_TYPES),
                lay=tuple(atom[_STR] for atom in atoms if atom[_SAB] in _LAY_SOURCES),
                xrefs=tuple(dict.fromkeys(xrefs)),
                types=types.get(cui, ()),
                sources=tuple(dict.fromkeys(intern(atom[_SAB]) for atom in atoms)),
            )

    def read_definitions(self) -> Iterator[Concept]:
        for cui, _, _, _, source, text, suppress, *_ in self._iter_rows("MRDEF"):
            if cui in self.ranks and suppress in _UNSUPPRESSED and self.filters.source.matches(source):
                language = self.source_languages.get(source)
                if not language or self.filters.language.matches(language):
                    yield Concept(cui, "", definitions=(strip_html(text),))

    def read_parents(self) -> Iterator[Concept]:
        parents_by_child: dict[str, dict[str, None]] = {}
        for child, parent, source in self._iter_edges():
            if parent and (child in self.ranks or self.filters.branches):
                parents_by_child.setdefault(child, {})[parent] = None
            if parent and self.filters.branches:
                sources = self.filters.edge_sources.get((parent, child), ())
                if source not in sources:
                    self.filters.edge_sources[parent, child] = (*sources, intern(source))
        while parents_by_child:
            child, parents = parents_by_child.popitem()
            yield Concept(child, "", parents=tuple(parents))

    def read_old_ids(self) -> Iterator[Concept]:
        for old_id, _, relation, _, _, new_id, *_ in self._iter_rows("MRCUI"):
            if relation == "SY" and new_id in self.ranks:
                yield Concept(new_id, "", other_ids=(old_id,))
        for old_id, _, _, cardinality, new_id, *_ in self._iter_rows("RXNCUI"):
            if cardinality == "1" and new_id.strip() in self.ranks:
                yield Concept(new_id.strip(), "", other_ids=(old_id,))

    def _iter_rows(self, table: str) -> Iterator[list[str]]:
        field_count = _FIELD_COUNTS[table]
        for file in self.tables[table]:
            for line_number, line in enumerate(file.iter_lines(), 1):
                fields = line.split("|")
                if len(fields) >= field_count:
                    yield fields
                elif line.strip():
                    reason = f"{len(fields)} fields, where {table} has {field_count}"
                    raise TableError(str(file), line_number, reason)

    def _iter_atoms(self) -> Iterator[list[str]]:
        """Yield the atoms that pass the filters, with normalized names."""
        left_out = self.collector.left_out
        skip_reasons: dict[tuple[str, str, str], str] = {}  # a cache, as this loop runs for every row
        for atom in self._iter_rows("MRCONSO"):
            if self.parent_cuis and atom[_AUI] in self.parent_cuis:
                self.parent_cuis[atom[_AUI]] = atom[_CUI]
            key = atom[_LAT], atom[_SAB], atom[_SUPPRESS]
            reason = skip_reasons.get(key)
            if reason is None:
                if atom[_CUI].upper() == "CUI":  # a header that the user added
                    continue
                reason = skip_reasons[key] = self._get_skip_reason(*key)
                if not reason or atom[_SAB] not in self.source_languages:
                    self.source_languages[atom[_SAB]] = atom[_LAT]
            if reason:
                left_out[reason] += 1
            else:
                atom[_STR] = _normalize_name(atom)
                yield atom

    def _get_skip_reason(self, language: str, source: str, suppress: str) -> str:
        if not self.filters.source.matches(source):
            return "names of other sources"
        if not self.filters.language.matches(language):
            return OTHER_LANGUAGES
        return "" if suppress in _UNSUPPRESSED else "suppressed names"

    def _read_types(self) -> dict[str, tuple[str, ...]]:
        types_by_cui: dict[str, tuple[str, ...]] = {}
        interned: dict[tuple[str, ...], tuple[str, ...]] = {}
        for cui, tui, _, name, *_ in self._iter_rows("MRSTY"):
            types = (*types_by_cui.get(cui, ())[:20], tui, name)
            types_by_cui[cui] = interned.setdefault(types, types)
        return types_by_cui

    def _iter_edges(self) -> Iterator[tuple[str, str, str]]:
        """Yield the child, the parent and the source of each hierarchical relationship."""
        matches_source = self.filters.source.matches
        for row in self._iter_rows("MRREL"):  # REL is the second concept's relation to the first
            if row[3] in ("PAR", "CHD") and row[14] in _UNSUPPRESSED and matches_source(row[10]):
                yield (row[0], row[4], row[10]) if row[3] == "PAR" else (row[4], row[0], row[10])
        if self.parent_cuis:
            for cui, _, _, parent_atom, source, *_ in self._iter_rows("MRHIER"):
                if matches_source(source):
                    yield cui, self.parent_cuis[parent_atom], source
        for row in self._iter_rows("RXNREL"):  # rows between atoms have no concept ids
            if row[7] in _RXNORM_CHILD_RELATIONS and row[4] and row[10] == "RXNORM":
                yield row[4], row[0], row[10]
