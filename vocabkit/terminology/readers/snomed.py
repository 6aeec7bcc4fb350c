"""SNOMED CT in Release Format 2, by SNOMED International's Release File Specification."""

import re
from collections.abc import Callable, Iterator, Sequence
from sys import intern

from vocabkit.errors import VocabkitError
from vocabkit.terminology.collector import RETIRED_NAMES, ConceptCollector
from vocabkit.terminology.concepts import Concept
from vocabkit.terminology.readers.files import GlossaryFile, iter_rows
from vocabkit.terminology.readers.markup import split_semantic_tag, strip_snomed_markup

RELEASE_FILES = re.compile(
    r"x?(?:sct2_(?:Concept|Description|TextDefinition|Relationship)_|der2_cRefset_\w*(?:Language|Association)).*",
    re.I,
)
SIDE_DIRECTORIES = (".", "../Refset/Language", "../Refset/Content")

_FULLY_SPECIFIED, _DEFINITION = "900000000000003001", "900000000000550004"
_IS_A = "116680003"
_PREFERRED, _US_ENGLISH = "900000000000548007", "900000000000509007"
_REPLACED_BY, _SAME_AS = "900000000000526001", "900000000000527005"  # the other associations are uncertain
_RELEASE_TYPE = re.compile("Snapshot|Full|Delta")


def is_snomed(file: GlossaryFile) -> bool:
    """Return whether `file` has the columns that all RF2 files share."""
    return bool(file.find_header("id", "effectivetime", "active", "moduleid"))


def read_snomed(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read the descriptions and the hierarchy, and retire the inactive concepts."""
    files = _prefer_snapshots(files)
    description_files = [file for file in files if file.find_header("conceptid", "term")]
    if all("Delta" in file.name for file in description_files):
        reason = "a Delta contains only one release's changes" if description_files else "contains no names"
        raise VocabkitError(
            f"{(description_files or files)[0]}: {reason}; give sct2_Description_Snapshot, or the release"
        )
    _retire_inactive_concepts(files, collector)
    yield from _read_descriptions(description_files, _rank_descriptions(files), collector)
    columns = ("typeid", "sourceid", "destinationid")
    for active, _, child, parent in _iter_latest_rows(files, columns, lambda row: row[3] == _IS_A):
        if active == "1":
            yield Concept(child, "", parents=(parent,))


def _prefer_snapshots(files: Sequence[GlossaryFile]) -> list[GlossaryFile]:
    """Drop each Full or Delta file that has a Snapshot, which gives the same result in fewer rows."""
    snapshot_names = {file.name for file in files if "Snapshot" in file.name}
    return [
        file
        for file in files
        if file.name in snapshot_names or _RELEASE_TYPE.sub("Snapshot", file.name) not in snapshot_names
    ]


def _retire_inactive_concepts(files: Sequence[GlossaryFile], collector: ConceptCollector) -> None:
    active_ids = set()
    for active, concept_id, _ in _iter_latest_rows(files, ("id", "definitionstatusid")):
        if active == "1":
            active_ids.add(concept_id)
        else:
            collector.retire_concept(concept_id)
    columns = ("refsetid", "referencedcomponentid", "targetcomponentid")
    for active, refset, old_id, new_id in _iter_latest_rows(files, columns):
        if active == "1" and refset in (_REPLACED_BY, _SAME_AS) and old_id not in active_ids:
            collector.retire_concept(old_id, [new_id])


def _rank_descriptions(files: Sequence[GlossaryFile]) -> dict[str, int]:
    """Return 3 for each description that US English prefers, and 2 for those that another dialect does."""
    ranks: dict[str, int] = {}
    columns = ("acceptabilityid", "refsetid", "referencedcomponentid")
    for active, acceptability, refset, description_id in _iter_latest_rows(files, columns):
        if active == "1" and acceptability == _PREFERRED:
            ranks[description_id] = max(ranks.get(description_id, 0), 3 if refset == _US_ENGLISH else 2)
    return ranks


def _read_descriptions(
    files: Sequence[GlossaryFile], ranks: dict[str, int], collector: ConceptCollector
) -> Iterator[Concept]:
    best_ranks: dict[str, int] = {}
    columns = ("id", "conceptid", "languagecode", "typeid", "term")
    for active, description_id, concept_id, language, type_id, text in _iter_latest_rows(files, columns):
        if type_id == _DEFINITION:
            if active == "1" and collector.filters.language.matches(language):
                yield Concept(concept_id, "", definitions=(text,), namespace="SNOMEDCT")
            continue
        if active != "1":
            collector.left_out[RETIRED_NAMES] += 1
            continue
        is_fully_specified = type_id == _FULLY_SPECIFIED
        name, tag = split_semantic_tag(strip_snomed_markup(text), is_fully_specified=is_fully_specified)
        rank = 1 if is_fully_specified else ranks.get(description_id, 0)
        if not collector.check_language(language):
            name = ""
        elif rank > best_ranks.get(concept_id, 0):
            best_ranks[concept_id] = rank
            collector.preferred_names[concept_id] = name
        yield Concept(concept_id, name, namespace="SNOMEDCT", types=(intern(tag),) if tag else ())


def _iter_latest_rows(
    files: Sequence[GlossaryFile],
    columns: Sequence[str],
    predicate: Callable[[Sequence[str]], bool] | None = None,
) -> Iterator[Sequence[str]]:
    """Return `active` and `columns` from the latest row of each component.

    `predicate` filters the rows first. It receives `id`, `effectiveTime`, `active` and `columns`.
    """
    files = [file for file in files if file.find_header(*columns)]
    rows = filter(predicate, iter_rows(files, "id", "effectivetime", "active", *columns))
    if len(files) == 1 and "Snapshot" in files[0].name:  # it has one row for each component
        return (row[2:] for row in rows)
    latest_rows: dict[str, str] = {}
    for component_id, effective_time, *cells in rows:
        # One string per row takes less memory than a list. A row without a time is not yet released.
        line = "\t".join([effective_time or "99999999", *cells])
        if line[:8] >= latest_rows.get(component_id, "")[:8]:
            latest_rows[component_id] = line
    return (line.split("\t", len(columns) + 1)[1:] for line in latest_rows.values())
