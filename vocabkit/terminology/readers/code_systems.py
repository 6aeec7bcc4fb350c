"""Code systems in their publishers' own formats.

- ICD-10-CM and ICD-10-PCS, from the CDC and CMS: order files, codes files and CM's tabular XML.
- LOINC's table, with its replacements, consumer names, hierarchy and translations.
- MeSH's descriptors and supplementary concept records, in NLM's XML.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from vocabkit.errors import VocabkitError
from vocabkit.io.tables import TableError
from vocabkit.terminology.collector import ConceptCollector
from vocabkit.terminology.concepts import Concept
from vocabkit.terminology.readers.files import GlossaryFile, iter_rows, open_table

ICD10_FILES = re.compile(r"icd[-_]?10[-_]?(?:cm|pcs)(?!.*addenda).*(?:order|codes|tabular).*", re.I)

_CM, _PCS = "ICD10CM", "ICD10PCS"
_CODES_LINE = re.compile(r"([\dA-Z]{3,7}) +(?<=^.{8})(\S.*)")
_ORDER_LINE = re.compile(r"\d{5} ([\dA-Z]{3,7}) +[01] (?<=^.{16})(.{60}) (\S.*)")
# A user's fixed-width list also matches _CODES_LINE, so a renamed codes file must have these code prefixes.
_TYPICAL_CODE = re.compile(r"[A-Z]\d|Q[A-Z]\d|0016[\dA-Z]{3} Bypass")
_EXCLUSION_NOTE = re.compile(
    r"(?:7th|seventh) characters? (.{1,80}?) (?:do|does) not apply to (.{0,500})", re.I
)
_CHARACTER_POSITION = re.compile(r"\b([456])th characters?\b(.*)")
_CHARACTER = re.compile(r"(?:^|,|\b(?:and|or)\b)\s*['\"]?([\dA-Z])\b")

_Icd10Entry = tuple[str, str, tuple[str, ...]]  # a code, its name and its synonyms

_LOINC_SIDE_NAMES = "MapTo|ConsumerName|ComponentHierarchyBySystem|MultiAxialHierarchy"
LOINC_FILES = re.compile(
    rf"(?:Loinc|LoincTableCore|{_LOINC_SIDE_NAMES}|[a-z]{{4}}\d+LinguisticVariant)\.csv", re.I
)
LOINC_SIDE_FILES = re.compile(rf"(?:{_LOINC_SIDE_NAMES})\.csv", re.I)

_TRANSLATION_FILE = re.compile(r"([a-z]{2})[A-Z]{2}\d+LinguisticVariant")
_TERM_COLUMNS = ("loinc_num", "long_common_name")
_MAP_TO_COLUMNS = ("loinc", "map_to")
_CONSUMER_COLUMNS = ("loincnumber", "consumername")
_HIERARCHY_COLUMNS = ("code", "immediate_parent", "path_to_root")
_NAME_COLUMNS = ("long_common_name", "shortname", "displayname", "linguisticvariantdisplayname")
_PART_COLUMNS = ("component", "property", "time_aspct", "system", "scale_typ", "method_typ")

_MESH_ABBREVIATION_TAGS = ("ABB", "ACR")  # values of a term's LexicalTag


def is_icd10(file: GlossaryFile) -> bool:
    """Return whether `file` is the tabular XML, or most of its first lines have the fixed-width layout."""
    lines = [line for line in file.head.split("\n")[:20] if line.strip()]
    has_release_name = ICD10_FILES.fullmatch(file.name)
    match_count = sum(
        1
        for line in lines
        if _ORDER_LINE.match(line)
        or (_CODES_LINE.match(line) and (has_release_name or _TYPICAL_CODE.match(line)))
    )
    return 2 * match_count > len(lines) or file.xml_root == "ICD10CM.tabular"


def read_icd10(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read a release. Ids have the form of the first file: text files omit the dot, and the XML has it.

    A PCS code that is also a CM code gets the prefix `ICD10PCS:`.
    """
    entries: dict[str, list[_Icd10Entry]] = {_CM: [], _PCS: []}
    text_files = [file for file in files if not file.xml_root]
    for file in sorted(text_files, key=lambda file: not _ORDER_LINE.match(file.head)):
        rows = list(_parse_icd10_lines(file))
        # CM codes start with a letter, but so do those of five PCS sections.
        is_pcs = "pcs" in file.name.lower() or any(code[0].isdecimal() for code, *_ in rows)
        entries[_PCS if is_pcs else _CM] += rows
    expand = not entries[_CM]  # the text files already list the codes with a seventh character
    for file in [file for file in files if file.xml_root]:
        for chapter in file.iter_xml_records(["chapter"]):
            for diagnosis in chapter.iter("diag"):
                entries[_CM] += _parse_diagnosis(diagnosis, expand=expand)
    codes = {system: {code.replace(".", "") for code, *_ in rows} for system, rows in entries.items()}
    yield from _build_icd10_concepts(_CM, entries[_CM], codes[_PCS])
    yield from _build_icd10_concepts(_PCS, entries[_PCS], codes[_CM])


def _build_icd10_concepts(
    system: str, entries: Sequence[_Icd10Entry], other_system_codes: Collection[str]
) -> Iterator[Concept]:
    ids: dict[str, str] = {}
    for code, name, synonyms in entries:
        concept_id = f"{system}:{code}" if system == _PCS and code in other_system_codes else code
        yield Concept(ids.setdefault(code.replace(".", ""), concept_id), name, synonyms, namespace=system)
    for code, concept_id in ids.items():
        if len(code) > 3:
            ancestors = (ids[code[:length]] for length in range(len(code) - 1, 2, -1) if code[:length] in ids)
            category = f"{system}:{code[:3]}" if code[:3] in other_system_codes else code[:3]
            yield Concept(concept_id, "", namespace=system, parents=(next(ancestors, category),))


def _parse_icd10_lines(file: GlossaryFile) -> Iterator[_Icd10Entry]:
    for line_number, line in enumerate((line.replace("\xa0", " ") for line in file.iter_lines()), 1):
        if match := _ORDER_LINE.match(line):
            yield match[1], match[3], (match[2],)
        elif match := _CODES_LINE.match(line):
            yield match[1], match[2], ()
        elif line.strip():
            raise TableError(str(file), line_number, "not a code and its description, in ICD-10-CM's columns")


def _parse_diagnosis(diagnosis: Any, *, expand: bool) -> Iterator[_Icd10Entry]:
    code, name = (diagnosis.findtext("name") or "").strip()[:8], diagnosis.findtext("desc") or ""
    if not code or diagnosis.get("placeholder") == "true":
        return
    yield code, name, tuple(note.text or "" for note in diagnosis.xpath("inclusionTerm/note | includes/note"))
    if expand and diagnosis.find("diag") is None and len(code) < 8:
        # The XML lists the seventh characters once, above the codes that take them.
        extensions = diagnosis.xpath("ancestor-or-self::diag[sevenChrDef][1]/sevenChrDef/extension")[:36]
        padded = (code if "." in code else f"{code}.").ljust(7, "X")
        excluded = _find_excluded_characters(diagnosis, padded.replace(".", "")) if extensions else set()
        for extension in extensions:
            if (character := extension.get("char", "")[:1]) not in excluded:
                yield padded + character, f"{name}, {extension.text}", ()


def _find_excluded_characters(diagnosis: Any, code: str) -> set[str]:
    """Return the seventh characters that a note excludes for the undotted six-character `code`.

    Such a note reads "7th characters D and S do not apply to codes in category S06 with 6th character 7".
    """
    excluded: set[str] = set()
    for note in diagnosis.xpath("ancestor-or-self::diag/*[not(self::diag)]/note[contains(., 'apply')]")[:20]:
        if not (match := _EXCLUSION_NOTE.search(" ".join((note.text or "").split()))):
            continue
        prefixes = re.findall(r"\b[A-Z][\dA-Z]?\d[\dA-Z]*", match[2].replace(".", ""))
        position = _CHARACTER_POSITION.search(match[2])
        if code.startswith(tuple(prefixes) or "") and (
            not position or code[int(position[1]) - 1] in _CHARACTER.findall(position[2])
        ):
            excluded.update(_CHARACTER.findall(match[1]))
    return excluded


def is_loinc(file: GlossaryFile) -> bool:
    """Return whether `file` has the header of one of the LOINC tables."""
    return any(
        file.find_header(*columns)
        for columns in (_TERM_COLUMNS, _MAP_TO_COLUMNS, _CONSUMER_COLUMNS, _HIERARCHY_COLUMNS)
    )


def _get_loinc_names(record: Mapping[str, str]) -> list[str]:
    """Many translations have only the parts, which LOINC joins with colons into the fully specified name."""
    names = [name for column in _NAME_COLUMNS if (name := record.get(column, "").strip())]
    parts = [record.get(column, "").strip() for column in _PART_COLUMNS]
    return names or [":".join(filter(None, parts)) if parts[0] else ""]


def read_loinc(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read the main table and its translations, and then the side files."""
    # The release repeats parts of its table in other directories. The widest copy is the complete one.
    widths = {file: len(header.columns) for file in files if (header := file.find_header(*_TERM_COLUMNS))}
    if not widths:
        raise VocabkitError(f"{files[0]}: has no LOINC terms; give Loinc.csv too, or the release")
    retired_ids: set[str] = set()
    for file in sorted(widths, key=lambda file: ("Accessory" in str(file), -widths[file])):
        translation = _TRANSLATION_FILE.match(file.name)
        language = translation[1] if translation else "en"
        is_requested = collector.filters.language.matches(language)
        if not is_requested and language != "en":  # the English table also has the status and the class
            continue
        for row in open_table(file.iter_lines(), file, "loinc_num"):
            record = row.record
            concept_id = record.get("loinc_num", "").strip()
            if not concept_id:
                continue
            if record.get("status", "").strip().upper() == "DEPRECATED":
                retired_ids.add(concept_id)
                collector.retire_concept(concept_id)
            name, *synonyms = _get_loinc_names(record) if is_requested else [""]
            yield Concept(
                concept_id,
                name,
                tuple(synonyms),
                (record.get("definitiondescription", ""),) if is_requested else (),
                namespace="LOINC",
                lay=(record.get("consumer_name", ""),) if is_requested else (),
                types=(record.get("class", ""),),
            )
    for old_id, new_id in iter_rows(files, *_MAP_TO_COLUMNS):
        if old_id in retired_ids:  # a discouraged code is mapped too, but is not retired
            collector.retire_concept(old_id, [new_id])
    if collector.filters.language.matches("en"):
        for concept_id, name in iter_rows(files, *_CONSUMER_COLUMNS):
            yield Concept(concept_id, "", lay=(name,))
    for concept_id, parent, _ in iter_rows(files, *_HIERARCHY_COLUMNS):
        yield Concept(concept_id, "", parents=(parent,))


def is_mesh(file: GlossaryFile) -> bool:
    """Return whether `file` is XML of descriptors or supplementary records."""
    return file.xml_root in ("DescriptorRecordSet", "SupplementalRecordSet")


def read_mesh(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read each record as one concept that includes its narrower concepts, as annotated corpora do."""
    ids_by_tree_number: dict[str, str] = {}
    for record in files[0].iter_xml_records(("DescriptorRecord", "SupplementalRecord")):
        concept_id = (
            record.findtext("DescriptorUI") or record.findtext("SupplementalRecordUI") or ""
        ).strip()
        name = record.findtext("DescriptorName/String") or record.findtext("SupplementalRecordName/String")
        terms = [
            (term.findtext("String") or "", term.get("LexicalTag"))
            for term in record.iterfind("ConceptList/Concept/TermList/Term")
        ]
        tree_numbers = [
            (tree_number.text or "").strip() for tree_number in record.iterfind("TreeNumberList/TreeNumber")
        ]
        ids_by_tree_number |= dict.fromkeys(tree_numbers, concept_id)
        note = record.findtext("ConceptList/Concept[@PreferredConceptYN='Y']/ScopeNote")
        headings = record.iterfind("HeadingMappedToList/HeadingMappedTo/DescriptorReferredTo/DescriptorUI")
        yield Concept(
            concept_id or name or "",
            name or "",
            tuple(text for text, _ in terms),
            (note or record.findtext("Note") or "",),
            namespace="MESH",
            abbreviations=tuple(text for text, tag in terms if tag in _MESH_ABBREVIATION_TAGS),
            parents=tuple((heading.text or "").strip().lstrip("*") for heading in headings),
            types=tuple(tree_number[:length] for tree_number in tree_numbers for length in (1, 3)),
        )
    for tree_number, concept_id in ids_by_tree_number.items():
        if parent := ids_by_tree_number.get(tree_number.rpartition(".")[0]):
            yield Concept(concept_id, "", parents=(parent,))
