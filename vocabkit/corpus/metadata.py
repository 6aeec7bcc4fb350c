"""Normalize the metadata of documents: column names, ids, PMC file names and licences."""

import hashlib
import re
from typing import NamedTuple

from vocabkit.corpus.documents import UNKNOWN_LICENSE

ID_COLUMNS = ("id", "_id", "doc_id", "document_id", "note_id", "row_id")
TEXT_COLUMNS = (
    "text", "full_text", "content", "contents", "body", "note_text", "note", "sentence",
    "body_text", "report_text", "transcription", "abstract",
)  # fmt: skip
_PATIENT_NOUNS = ("patient", "subject", "person", "participant", "member", "client", "pat", "pt")
_IDENTIFIER_NOUNS = (
    "id", "mrn", "mrn_id", "identifier", "uuid", "guid", "hash", "key", "ref",
    "number", "num", "nbr", "nr", "no", "code", "name",
)  # fmt: skip
PATIENT_COLUMNS = (
    *(
        f"{patient}{separator}{identifier}"
        for patient in _PATIENT_NOUNS
        for identifier in _IDENTIFIER_NOUNS
        for separator in ("_", "", ".")
    ),
    *("mrn", "medical_record_number", "nhs_number", "hospital_number", "empi", "usubjid", "subjid", "pid"),
    *("uniquepid", "chart_number", "patient", "subject", "person", "participant"),
)

_PMC_ID = re.compile(r"(?:pmcid:? ?)?pmc ?(\d+)(?:\.\d+)?")
_PMID = re.compile(r"(?:pmid:? ?)?(\d+)(?:\.0)?")
_ID_PREFIX = re.compile(r"doi: ?|https?://(?:[\w.]*doi\.org|[\w.]*nih\.gov(?:/pmc|/pubmed)?(?:/articles)?)/")

_PMC_FILENAME = re.compile(
    r"(?<![^/\\])PMC(\d{1,12})(?:\.(\d{1,4}))?\.(n?xml|txt|json)(?:\.(?:gz|bz2|xz|zst))?(?:, \w+ \d+)?$"
)
_PMC_ARCHIVE = re.compile(r"PMC[\d.]+(?:zip|tar|tgz|tar\.gz)$")
_IN_VERSION_DIRECTORY = re.compile(r"(?<![^/\\])PMC\d+\.\d+[/\\][^/\\]+$")
_IN_LEGACY_PACKAGE = re.compile(r"(?<![^/\\])(PMC\d+)\.tar\.gz/\1/[^/]+(?<!xml)$")

_CC_URL = re.compile(r"creativecommons\.org/licen[cs]es/(by(?:-(?:nc|nd|sa))*)(?:/(\d(?:\.\d)?))?")
_CC_NAME = re.compile(r"\bcc[ _-]?by|creative[ -]?commons?[ -]?(?:licen[cs]e )?(?:\W?attribution|by)")
_CC_ZERO = re.compile(r"\bcc[ _-]?(?:0|zero)\b|publicdomain/zero")
_CC_TERMS = {
    "NC": re.compile(r"by[ _-]?nc|non\W?commercial"),
    "ND": re.compile(r"(?:by|nc)[ _-]?nd\b|non?\W?deriv"),
    "SA": re.compile(r"(?:by|nc)[ _-]?sa\b|share\W?alike"),
}
_CC_VERSION = re.compile(r"\b[1-4]\.[05]\b")


class PmcFilename(NamedTuple):
    """The parts of a name such as `PMC123.2.xml`. `version` is 0 in the retired bulk packages."""

    number: int
    version: int
    extension: str


def normalize_id(text: str) -> str:
    """Return the canonical form of an id.

    >>> normalize_id("pmc123.1"), normalize_id("PMID: 45"), normalize_id("https://doi.org/10.1/X")
    ('PMC123', '45', '10.1/x')
    """
    text = _ID_PREFIX.sub("", text.strip().lower(), count=1).rstrip("/")
    if match := _PMC_ID.fullmatch(text):
        return f"PMC{match[1]}"
    if match := _PMID.fullmatch(text):
        return match[1]
    return text


def parse_article_ids(pmc: str | None, pmid: str | None, doi: str | None) -> tuple[str, ...]:
    """Return the valid ids, normalized. A placeholder such as `0` or `n/a` would merge unrelated articles."""
    pmc, pmid, doi = (normalize_id(text or "") for text in (pmc, pmid, doi))
    candidates = {r"PMC0*[1-9]\d*": "PMC" + pmc.removeprefix("PMC"), r"0*[1-9]\d*": pmid, r"10\.\d+/.+": doi}
    return tuple(text for pattern, text in candidates.items() if re.fullmatch(pattern, text))


def parse_version(text: str | None) -> int:
    """Return the version number in `text`, or 0 if it is not one."""
    return int(text) if text and re.fullmatch(r"[0-9]{1,4}", text) else 0


def hash_patient_id(patient_id: str) -> str:
    """Return a 16-bit hash, which is too short to recover the id from, or "" for a missing id.

    Two patients with the same hash count as one source, which errs on the side of privacy.

    >>> hash_patient_id("007") == hash_patient_id("7.0") != hash_patient_id("8"), hash_patient_id("n/a")
    (True, '')
    """
    patient_id = patient_id.strip().casefold()
    if patient_id in ("", "na", "n/a", "nan", "none", "null"):
        return ""
    patient_id = patient_id.removesuffix(".0").lstrip("0")
    return hashlib.sha256(patient_id.encode(errors="replace")).hexdigest()[:4]


def parse_pmc_filename(location: str) -> PmcFilename | None:
    """Return the article that the file at `location` is named for, or None.

    >>> parse_pmc_filename("pmc/PMC123.2/PMC123.2.xml")
    PmcFilename(number=123, version=2, extension='xml')
    """
    match = _PMC_FILENAME.search(location) if "PMC" in location else None
    return PmcFilename(int(match[1]), int(match[2] or 0), match[3]) if match else None


def is_pmc_supplement(location: str) -> bool:
    """Return whether a file is in an article's directory, and is neither the article nor an archive of it.

    >>> is_pmc_supplement("pmc/PMC123.2/table.txt")
    True
    """
    if "PMC" not in location or parse_pmc_filename(location) or _PMC_ARCHIVE.search(location):
        return False
    return bool(_IN_VERSION_DIRECTORY.search(location) or _IN_LEGACY_PACKAGE.search(location))


def parse_license(statement: str) -> str:
    """Return the SPDX-style name, such as `CC-BY-NC-4.0`, of the licence in a statement or URL."""
    statement = " ".join(statement.lower().split())
    if url := _CC_URL.search(statement):
        version = [f"{float(url[2]):.1f}"] if url[2] else []
        return "-".join(["CC", *sorted(url[1].upper().split("-")), *version])
    if _CC_NAME.search(statement):
        terms = [term for term, pattern in _CC_TERMS.items() if pattern.search(statement)]
        return "-".join(["CC-BY", *terms, *_CC_VERSION.findall(statement)[:1]])
    # CC0 is tested after CC BY, because many CC BY articles add that CC0 covers their data.
    if _CC_ZERO.search(statement):
        return "CC0"
    if re.search(r"public[ _-]?domain", statement):
        return "public-domain"
    return UNKNOWN_LICENSE if statement in ("", UNKNOWN_LICENSE) else "other"


def normalize_license(name: str) -> str:
    """Apply `parse_license` to a field that holds only a name. An unrecognized one, such as `MIT`, stays."""
    parsed_name = parse_license(name)
    return name.strip()[:80] if parsed_name == "other" else parsed_name


def is_license_allowed(name: str, allowed_names: tuple[str, ...]) -> bool:
    """Return whether `allowed_names` is empty or has `name`. `CC-BY` allows any version, but not CC BY-NC."""
    forms = (name.lower(), re.sub(r"-\d\.\d$", "", name).lower())
    return not allowed_names or any(normalize_license(allowed).lower() in forms for allowed in allowed_names)
