"""Normalize the forms of a concept id: `D003924`, `MESH:D003924`, `MSH:D003924`, or a URL."""

import re
from functools import lru_cache
from urllib.parse import unquote

_PREFIX_ALIASES = {
    "MESH": "MSH",
    "UMLS": "CUI UMLS_CUI UMLSCUI",
    "SNOMEDCT": "SCT SCTID SNOMED SNOMED_CT SNOMEDCT_US",
    "OMIM": "MIM",
    "HP": "HPO",
    "NCIT": "NCI THESAURUS.OWL",
    "LOINC": "LNC",
    "ORPHA": "ORDO ORPHANET",
    "NCBIGENE": "ENTREZ GENE GENEID",
    "NCBITAXON": "NCBI TAXON",
    "RXNORM": "RXCUI",
    "UNIPROT": "UNIPROTKB",
}
_PREFIXES = {alias: prefix for prefix, aliases in _PREFIX_ALIASES.items() for alias in aliases.split()}
_CURIE = re.compile(r"(?:\w+:)?([A-Za-z][\w.-]*): ?([^\s:]+)")
_OBO_ID = re.compile(r"(?:https?://\S*[/#])?([A-Za-z]+)_([A-Z]?\d+)")
_OBO_PURL = re.compile(r"https?://purl\.obolibrary\.org/obo/([A-Za-z][A-Za-z\d]*(?:_[A-Z]+)?)_([\w.-]+)")
_ALPHANUMERIC_OBO_ID = re.compile(r"([A-Za-z]+)_([A-Z]*\d[\dA-Z-]*)")
_URL = re.compile(r"https?://([^/#\s]+)[/#](\S+)")
# URL path segments that name no vocabulary, as in omim.org/entry/1 and id.nlm.nih.gov/mesh/2026/D1.
_GENERIC_SEGMENT = re.compile(
    r"entry|entity|id|rdf|resource|record|class|(?:concept|term|code|drug|detail)s?|v?\d[\d.-]*", re.I
)
_RELEASE_DATE = re.compile(r"_\d{4}_\d\d_\d\d$")  # as in the Disease Ontology's SNOMEDCT_US_2023_03_01
_DOTTED_ICD10 = re.compile(r"[A-Z](?:\d[\dA-Z]|[A-Z]\d)\.[\dA-Z]{1,4}")


@lru_cache(maxsize=1024)
def normalize_namespace(prefix: str) -> str:
    """Return the canonical form of a vocabulary's name.

    >>> normalize_namespace("MSH"), normalize_namespace("ICD-10-CM")
    ('MESH', 'ICD10CM')
    """
    prefix = _RELEASE_DATE.sub("", prefix.strip().upper().replace("-", ""))
    return _PREFIXES.get(prefix, prefix)


def compact_iri(iri: str) -> str:
    """Return the CURIE of an OBO IRI, as OBO files and corpora write it. Other ids are unchanged.

    >>> compact_iri("http://purl.obolibrary.org/obo/HP_0000822")
    'HP:0000822'
    """
    match = iri.startswith("http") and (_OBO_PURL.fullmatch(iri) or _OBO_ID.fullmatch(iri))
    return f"{match[1]}:{match[2]}" if match else iri


def split_id(concept_id: str) -> tuple[str, str]:
    """Return the normalized namespace, which may be empty, and code. Only ICD-10 codes lose their dot.

    >>> split_id("mesh:d003924"), split_id("DO:DOID:9352"), split_id("E11.9"), split_id("250.0")
    (('MESH', 'D003924'), ('DOID', '9352'), ('', 'E119'), ('', '250.0'))
    """
    text = concept_id.strip()
    url = None
    if "/" in text:
        text = compact_iri(text)
        url = _URL.fullmatch(text)
    prefix, code = _split_url(*url.groups()) if url else _split_curie(text)
    code = code.upper()
    if "." in code and _DOTTED_ICD10.fullmatch(code):
        code = code.replace(".", "")
    return prefix and normalize_namespace(prefix), code


def _split_curie(text: str) -> tuple[str, str]:
    match = ("_" in text and _ALPHANUMERIC_OBO_ID.fullmatch(text)) or _CURIE.fullmatch(text)
    return (match[1], match[2]) if match else ("", text)


def _split_url(host: str, path: str) -> tuple[str, str]:
    """The prefix is that of the last segment, or else the nearest non-generic segment, or else the domain."""
    *segments, last_segment = re.split("[/#]+", unquote(path).strip("/#"))
    prefix, code = _split_curie(last_segment)
    specific_segments = (segment for segment in reversed(segments) if not _GENERIC_SEGMENT.fullmatch(segment))
    return prefix or next(specific_segments, host.split(".")[-2:][0]), code


def is_same_namespace(first: str, second: str) -> bool:
    """Return whether two namespaces match. An empty one matches any, and `ICD10` matches `ICD10CM`."""
    return not first or not second or first.removesuffix("CM") == second.removesuffix("CM")


def is_ambiguous_code(code: str) -> bool:
    """Return whether `code` is a short number, which many vocabularies use."""
    return code.isdecimal() and len(code) < 6
