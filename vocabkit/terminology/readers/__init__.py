"""The registry of terminology formats, and format detection by content."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from vocabkit.errors import VocabkitError
from vocabkit.terminology.collector import ConceptCollector
from vocabkit.terminology.concepts import Concept
from vocabkit.terminology.readers import code_systems, dictionaries, omop, ontologies, snomed, table, umls
from vocabkit.terminology.readers.files import GlossaryFile


@dataclass(frozen=True)
class Format:
    """A file format of terminologies.

    Attributes:
        name: The name that the summary shows.
        detect: Returns whether a file has this format, usually from `file.head`.
        read: Yields concept parts. It receives one file, or all files of a release.
        release_files: For a release of several files, the names to read from its directory or zip.
        side_files: The names that are also read if they are near a file that the user named.
        side_directories: Where to look for `side_files`, relative to the directory of that file.
    """

    name: str
    detect: Callable[[GlossaryFile], bool]
    read: Callable[[Sequence[GlossaryFile], ConceptCollector], Iterable[Concept]]
    release_files: re.Pattern[str] | None = None
    side_files: re.Pattern[str] | None = None
    side_directories: tuple[str, ...] = (".",)


TABLE = Format("table", table.is_table, table.read_user_table)
_UMLS = Format("UMLS RRF", umls.is_umls, umls.read_umls, umls.RELEASE_FILES, umls.SIDE_FILES)
PUBLISHED_FORMATS = (  # in the order of detection
    _UMLS,
    Format(
        "SNOMED CT RF2",
        snomed.is_snomed,
        snomed.read_snomed,
        release_files=snomed.RELEASE_FILES,
        side_files=snomed.RELEASE_FILES,
        side_directories=snomed.SIDE_DIRECTORIES,
    ),
    Format("OMOP", omop.is_omop, omop.read_omop, omop.RELEASE_FILES, omop.SIDE_FILES),
    Format("ICD-10", code_systems.is_icd10, code_systems.read_icd10, code_systems.ICD10_FILES),
    Format(
        "LOINC",
        code_systems.is_loinc,
        code_systems.read_loinc,
        code_systems.LOINC_FILES,
        code_systems.LOINC_SIDE_FILES,
    ),
    Format("MeSH XML", code_systems.is_mesh, code_systems.read_mesh),
    Format("OWL", ontologies.is_owl, ontologies.read_owl),
    Format("obographs JSON", ontologies.is_obographs, ontologies.read_obographs),
    Format("scispaCy KB", dictionaries.is_scispacy, dictionaries.read_scispacy),
    Format("OBO", ontologies.is_obo, ontologies.read_obo),
    Format("CTD", dictionaries.is_ctd, dictionaries.read_ctd),
    Format("SSSOM", dictionaries.is_sssom, dictionaries.read_sssom),
    Format("BioSyn", dictionaries.is_biosyn, dictionaries.read_biosyn),
    Format("MedCAT", table.is_medcat, table.read_user_table),
)

_TO_OBO = "convert it to OBO or RDF/XML, as with `robot convert`"
_TO_TABLE = "save its ids and names as a table"
# Formats that would be misread as a list or table: a pattern of the start, a name, and the advice.
_UNSUPPORTED_FORMATS = (
    (r"%PDF-", "a PDF", _TO_TABLE),
    (r"\{\\rtf", "RTF", _TO_TABLE),
    (r"(?s:.*?)\"resourceType\"\s*:|(?s:.*?)xmlns=\"http://hl7\.org/fhir", "a FHIR resource", _TO_TABLE),
    (r"(?:#.*\s+)*+(?:@prefix|@base|PREFIX|BASE)\s.*<", "Turtle", _TO_OBO),
    (r"(?:#.*\s+)*+(?:<\w+:\S+>|_:\S+)\s+(?:<\w+:\S+>|a\s)", "N-Triples", _TO_OBO),
    (r"(?:#.*\s+)*+(?:Prefix|Ontology)(?:\(|:\s.*<)", "OWL's functional or Manchester syntax", _TO_OBO),
    (r"(?:<[?!][^>]*>\s*)*+<Ontology\b", "OWL/XML", _TO_OBO),
    (r"\*NEWRECORD", "MeSH in ASCII", "give its XML, such as desc2025.xml"),
    (r"(?:<[?!][^>]*>\s*)*+(?i:<html)", "a web page", "download the file itself"),
    (r"(?:<[?!][^>]*>\s*)*+<([A-Za-z][\w.:-]*)[\s/>]", "XML with the root <{}>", _TO_TABLE),
    (r"<[?!]", "XML", _TO_TABLE),
    (r"[\[{]\s*\"@(?:context|id|graph)\"|\[\s*\{\s*\"@", "JSON-LD", _TO_OBO),
    (r"\[\s*[\[{\"]|\{\s*\n\s*\"", "JSON of an unknown layout", "save it as JSON Lines or a table"),
    (r"(?:(?:```|//|#).*\s+)++[\[{]\s*[{\"]", "JSON under a comment", "remove the lines around the JSON"),
    (r"\d+\|t\|", "PubTator's annotated text", "give the terminology that its ids come from"),
    (r"[CLS]\d{7}\|(?:[^|\n]*+\|){3,}\n", "an RRF file other than MRCONSO", "give MRCONSO.RRF"),
    (r"(?:--.*\s+)*+(?:CREATE TABLE|INSERT INTO|DROP TABLE)\b", "SQL", _TO_TABLE),
    (r"version https://git-lfs", "a Git LFS pointer", "fetch the file with `git lfs pull`"),
    (r"(?:#.*\s+)*+(?:---\n|[\w-]+:\n\s*(?:- |[\w-]+:))", "YAML", _TO_TABLE),
)


def detect_published_format(file: GlossaryFile, *, by_name: bool = False) -> Format | None:
    """Return the published format of `file`, or None.

    With `by_name`, only a file that matches `release_files` is opened, since a release has many others.
    """
    if umls.is_umls_part(file):  # it may start or end inside a character, so it cannot be decoded alone
        return _UMLS
    for file_format in PUBLISHED_FORMATS:
        has_release_name = file_format.release_files and file_format.release_files.fullmatch(file.name)
        if (has_release_name or not by_name) and file.is_text and file_format.detect(file):
            return file_format
    return None


def detect_format(file: GlossaryFile) -> Format:
    """Return the published format of `file`, or else `TABLE`. Raise `VocabkitError` if it is unsupported."""
    if file_format := detect_published_format(file):
        return file_format
    for pattern, name, advice in _UNSUPPORTED_FORMATS:
        if match := re.match(pattern, file.head.lstrip()):
            raise VocabkitError(f"{file}: is {name.format(*match.groups())}, which is unsupported; {advice}")
    if ".rrf" in map(str.lower, file.entry.path.suffixes):
        raise VocabkitError(f"{file}: is an RRF file without names; give MRCONSO.RRF")
    if not TABLE.detect(file):
        raise VocabkitError(f"{file}: is not text, a workbook, Parquet or a zip; {_TO_TABLE}")
    return TABLE
