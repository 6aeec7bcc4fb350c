"""The registry of readers, and the loop that passes each input file to the first one that matches it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from vocabkit.corpus.documents import NotProseError, ReaderItem, SkippedInput, UnreadableError
from vocabkit.corpus.inputs import InputFile, get_member_ignore_reason
from vocabkit.corpus.metadata import parse_pmc_filename
from vocabkit.corpus.readers import bibliographies, fhir, passages, plaintext, pmc, pubtator, tabular
from vocabkit.corpus.readers.source import Reader, Source
from vocabkit.corpus.readers.xml_records import get_first_tags
from vocabkit.corpus.settings import SplitSettings
from vocabkit.io.archives import ArchiveLimitError, ArchiveWalker, SkippedMember
from vocabkit.io.text import format_decode_error
from vocabkit.progress import log_message, track_progress

# The readers of text formats, in the order of detection. A key is the value of `--format`, if there is one.
READERS = {
    "pmc metadata": pmc.METADATA_READER,
    "bioc": passages.BIOC_READER,
    "pubmed": bibliographies.PUBMED_READER,
    "jats": pmc.JATS_READER,
    "pmc text": pmc.TEXT_READER,
    "cord19": passages.CORD19_READER,
    "fhir": fhir.READER,
    "jsonl": tabular.JSON_READER,
    "medline": bibliographies.MEDLINE_READER,
    "ris": bibliographies.RIS_READER,
    "pubtator": pubtator.READER,
    "csv": tabular.CSV_READER,
    "text": plaintext.READER,
}
_TEXT_SUFFIXES = ("xml", "nxml", "json", "jsonl", "csv", "tsv", "txt")


def read_files(
    files: list[InputFile], settings: SplitSettings, spool_names: Mapping[str, str]
) -> Iterator[ReaderItem]:
    """Yield every document in `files`, unparsed, and every document or file that is skipped.

    `spool_names` is that of `ResolvedInput`.
    """
    locations_by_encoding: dict[str, list[str]] = defaultdict(list)
    with track_progress("splitting (MB of input)", sum(file.size for file in files) / 1e6) as advance:
        for file in files:
            position, spool_name = 0, spool_names.get(file.path)
            for item, new_position in _read_file(file, settings, spool_name, locations_by_encoding):
                yield item
                advance((new_position - position) / 1e6)
                position = new_position
            advance((file.size - position) / 1e6)
    for encoding, locations in locations_by_encoding.items():
        others = f" and {len(locations) - 1:,} more" if len(locations) > 1 else ""
        log_message(f"{locations[0]}{others}: not UTF-8, so read as {encoding}; --encoding names another")


def _read_file(
    file: InputFile,
    settings: SplitSettings,
    spool_name: str | None,
    locations_by_encoding: dict[str, list[str]],
) -> Iterator[tuple[ReaderItem, int]]:
    """Yield each item of one file on disk, with the number of its bytes that have been read."""
    if file.ignore_reason:
        yield SkippedInput(file.location, file.ignore_reason, is_ignored=True), 0
        return
    location = spool_name or file.location
    walker = ArchiveWalker(file.path, location=location, get_skip_reason=get_member_ignore_reason)
    position = 0
    for member in walker:
        if isinstance(member, SkippedMember):
            yield _convert_skipped_member(member), position
            continue
        source = Source(member, settings)
        try:
            for item in tabular.JSON_READER.read(source) if spool_name else _read_source(source):
                position = walker.get_position()
                yield item, position
        except (UnreadableError, ArchiveLimitError) as error:
            # A file that the user named is an error if it is not prose.
            is_explicit = file.is_explicit and member.location == location
            is_ignored = isinstance(error, NotProseError) and not is_explicit
            yield SkippedInput(member.location, str(error), is_ignored=is_ignored), position
        except UnicodeDecodeError as error:
            yield SkippedInput(member.location, format_decode_error(error), is_truncated=True), position
        except EOFError as error:
            walker.record_corruption(error)
        if source.detected_encoding:
            locations_by_encoding[source.detected_encoding].append(member.location)


def _convert_skipped_member(member: SkippedMember) -> SkippedInput:
    return SkippedInput(
        member.location,
        member.reason,
        is_truncated=member.status in ("truncated", "oversized"),
        is_discarded=member.status == "oversized",
        is_ignored=member.status == "excluded",
    )


def _read_source(source: Source) -> Iterator[ReaderItem]:
    items = _select_reader(source).read(source)
    filename = parse_pmc_filename(source.location)
    if filename and (filename.version or pmc.TEXT_READER.matches(source)):
        return pmc.apply_filename(items, filename)
    return items


def _select_reader(source: Source) -> Reader:
    if tabular.BINARY_READER.matches(source):
        return tabular.BINARY_READER
    if kind := plaintext.classify_binary(source):
        if kind == plaintext.BINARY and source.suffix in _TEXT_SUFFIXES:
            raise UnreadableError(f"{kind}; for UTF-16 without a byte order mark, pass --encoding utf-16-le")
        raise NotProseError(kind)
    if not source.start and not source.head.strip():
        raise UnreadableError("the file is empty")
    if source.settings.format != "auto" and not pmc.METADATA_READER.matches(source):
        return READERS.get(source.settings.format, plaintext.READER)  # the other values are text layouts

    reader = next((reader for reader in READERS.values() if reader.matches(source)), None)
    # The suffix decides only if the content is in no known format. A notebook is JSON, but is not a table.
    uses_suffix = reader in (None, plaintext.READER) or source.suffix == "ipynb"
    if uses_suffix and (kind := plaintext.classify_suffix(source)):
        raise NotProseError(kind)
    if reader is plaintext.READER and (kind := plaintext.classify_content(source)):
        raise NotProseError(kind)
    if reader:
        return reader
    if tags := get_first_tags(source):
        raise UnreadableError(f"XML with the root <{tags[0][:40]}>, which is not JATS, PubMed or BioC")
    raise UnreadableError(f"not {source.suffix.lstrip('n').upper()}; if it is plain text, pass --format text")
