"""Formats with one record on each line: BioSyn, CTD, scispaCy and SSSOM."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice

import msgspec

from vocabkit.errors import VocabkitError
from vocabkit.io.tables import TableError
from vocabkit.terminology.collector import ConceptCollector
from vocabkit.terminology.concepts import Concept
from vocabkit.terminology.readers.files import GlossaryFile, open_table, split_values
from vocabkit.terminology.readers.markup import strip_html

_BIOSYN_LINE = re.compile(r"(?:[\w.:+-]++\|)++\|([^|].*)")
_CTD_SUBJECTS = "Disease|Chemical|Gene|Anatomy|Pathway"
_CTD_HEADER = re.compile(
    rf"^(?=.*\b(?:{_CTD_SUBJECTS})(?:Name|Symbol)\b).*\b(?:{_CTD_SUBJECTS})ID\b.*", re.M | re.I
)
_CTD_XREF_PREFIXES = {"casrn": "CAS:", "drugbankids": "DRUGBANK:", "uniprotids": "UNIPROT:", "pubchemcid": ""}
_SSSOM_HEADER = re.compile(r"^(?!#)(?=.*\bsubject_id\b)(?=.*\bpredicate_id\b).*\bobject_id\b", re.M | re.I)
_SSSOM_EXACT_PREDICATES = ("exactMatch", "equivalentClass", "sameAs")


def is_biosyn(file: GlossaryFile) -> bool:
    """Return whether over 80% of the first lines have the form `id|id||name|name`."""
    lines = [line.strip() for line in file.head.split("\n")[:200] if line.strip() and line[0] != "#"]
    matches = [match for match in map(_BIOSYN_LINE.fullmatch, lines) if match and "||" not in match[1]]
    is_rrf = all(line.endswith("|") for line in lines[:20])
    return 10 * len(matches) > 8 * len(lines) and not is_rrf and bool(re.match(r"[^|]*(?:\d|\|\|)", lines[0]))


def read_biosyn(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read a dictionary of BioSyn or SapBERT."""
    [file] = files
    for line_number, line in enumerate(map(str.strip, file.iter_lines()), 1):
        if not line or line.startswith("#"):
            continue
        id_cell, _, name_cell = line.partition("||")
        ids, names = split_values(id_cell), split_values(name_cell)
        if not ids or not names:
            raise TableError(str(file), line_number, "expected `id|id||name|name`")
        yield Concept(ids[0], names[0], names[1:], other_ids=ids[1:])


def is_ctd(file: GlossaryFile) -> bool:
    """Return whether `file` has a CTD header that is a comment, or that has CTD's own columns."""
    header = _CTD_HEADER.search(file.head[:10_000])
    return bool(header and re.search("^.?#|ParentIDs|AltDiseaseIDs|AltGeneIDs", header[0], re.I))


def read_ctd(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read a vocabulary of the Comparative Toxicogenomics Database, such as MEDIC."""
    [file] = files
    header = next(_CTD_HEADER.finditer(file.head))
    subject, *others = re.findall(rf"\b({_CTD_SUBJECTS.lower()}|goterm|phenotype)id\b", header[0].lower())
    if others:
        raise VocabkitError(
            f"{file}: is CTD's table of {subject}-{others[0]} associations; give a vocabulary, such as "
            f"CTD_{subject}s.tsv.gz"
        )
    header_index = file.head.count("\n", 0, header.start())
    body = islice(file.iter_lines(), header_index + 1, None)
    lines = chain(
        [re.sub("# *", "", header[0]) + "\n"],
        ("\n" if line.startswith(("#", '"#')) else line for line in body),
    )
    for row in open_table(lines, file, f"{subject}id"):
        record = row.record
        concept_id = record.get(f"{subject}id", "").strip()
        name = record.get(f"{subject}name", "").strip()
        symbol = record.get("genesymbol", "").strip()
        if not concept_id or not (name or symbol):
            raise TableError(str(file), header_index + row.number, "has no name or no id")
        synonym_cells = [cell for column, cell in record.items() if column.endswith("synonyms")]
        yield Concept(
            concept_id,
            name or symbol,
            (symbol, *split_values("|".join(synonym_cells))),
            (record.get("definition", ""),),
            namespace="NCBIGENE" if subject == "gene" else "",
            abbreviations=split_values(symbol),
            other_ids=split_values(record.get(f"alt{subject}ids", "")),
            xrefs=tuple(
                prefix + code
                for column, prefix in _CTD_XREF_PREFIXES.items()
                for code in split_values(record.get(column, ""))
            ),
            parents=split_values(record.get("parentids", "")),
            types=split_values(record.get("slimmappings", "")),
        )


class _ScispacyEntity(msgspec.Struct):
    concept_id: str | int
    canonical_name: str
    aliases: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None
    definition: str | None = None


def is_scispacy(file: GlossaryFile) -> bool:
    """Return whether `file` is JSON with the required fields of a scispaCy entity."""
    head = file.head.lstrip()
    return head.startswith(("{", "[")) and '"concept_id"' in head and '"canonical_name"' in head


def read_scispacy(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read a scispaCy knowledge base: JSON Lines, or one JSON array."""
    [file] = files
    is_array = file.head.lstrip().startswith("[")
    for entity in file.read_json(list[_ScispacyEntity]) if is_array else _iter_scispacy_lines(file):
        yield Concept(
            str(entity.concept_id),
            strip_html(entity.canonical_name),
            tuple(map(strip_html, entity.aliases or ())),
            (strip_html(entity.definition or ""),),
            types=entity.types or (),
        )


def _iter_scispacy_lines(file: GlossaryFile) -> Iterator[_ScispacyEntity]:
    for line_number, line in enumerate(file.iter_lines(), 1):
        try:
            if not line.isspace():
                yield msgspec.json.decode(line, type=_ScispacyEntity)
        except (msgspec.DecodeError, RecursionError) as error:
            raise TableError(str(file), line_number, f"not a scispaCy entity ({error})") from None


def is_sssom(file: GlossaryFile) -> bool:
    """Return whether `file` has the required columns of an SSSOM mapping table."""
    return bool(_SSSOM_HEADER.search(file.head))


def read_sssom(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read a mapping table. Each exact match adds a name and a cross-reference to its subject."""
    [file] = files
    # The metadata above the header may be longer than the table reader searches.
    lines = dropwhile(lambda line: not _SSSOM_HEADER.match(line), file.iter_lines())
    for row in open_table(lines, file, "subject_id"):
        record = {column: str(cell or "").strip() for column, cell in row.record.items()}
        ids = record.get("subject_id", ""), record.get("object_id", "")
        is_exact = record.get("predicate_id", "").endswith(_SSSOM_EXACT_PREDICATES)
        if is_exact and not record.get("predicate_modifier") and all(ids) and "sssom:NoTermFound" not in ids:
            object_label = record.get("object_label", "")
            yield Concept(ids[0], record.get("subject_label") or object_label, (object_label,), xrefs=ids[1:])
        else:
            collector.left_out["inexact matches"] += 1
