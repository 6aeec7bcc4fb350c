"""Convert the rows of a user's table to concepts, given the role of each column."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from vocabkit.io.tables import TableError
from vocabkit.terminology.collector import MAX_TEXT_CHARACTERS, ConceptCollector, normalize_text
from vocabkit.terminology.concepts import Concept
from vocabkit.terminology.ids import normalize_namespace
from vocabkit.terminology.readers.columns import (
    NAME_ROLES,
    infer_role,
    is_row_number_column,
    is_sentence,
    normalize_heading,
)
from vocabkit.terminology.readers.files import split_values
from vocabkit.terminology.readers.markup import is_snomed_source, split_semantic_tag

_NOT_AVAILABLE = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan"}
_MISSING_VALUES = {*_NOT_AVAILABLE, "NULL", "null", "None", "none", "\\N", "-", "—"}
_MISSING_ID = re.compile(
    r"\W*|-1|n\.?a\.?|nil|none|unknown|unmapped|missing|tbd|todo|no ?code|cui-less", re.I
)
_RETIRED = {"obsolete", "deprecated", "retired", "inactive", "deleted", "invalid"}
_TRUE, _FALSE = {"true", "t", "yes", "y", "1"}, {"false", "f", "no", "n", "0"}
_PREFERRED = {"preferred", "p", "pt", "primary", *_TRUE}
_SNOMED_ID = re.compile(r"(?:(?:SNOMED|SCT)[\w-]*:)?\d{6,18}", re.I)
_LIST_COMMA = re.compile(r",(?!\d)(?![^()]{0,200}\))")  # not in "1,2-diol", nor in parentheses
_QUALIFIER = re.compile(
    r"\s*(?:(?:type|stage|grade|class|group) \w{1,4}|(?:with|without|due to|in|of|not) .*|unspecified|nos|nec"
    r"|high|low|essential|congenital|familial|hereditary|acquired|benign|malignant|juvenile|adult|recurrent"
    r"|other|acute|chronic|mild|moderate|severe|left|right|bilateral|primary|secondary|\d+)\s*",
    re.I,
)
_PYTHON_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_PYTHON_LIST = re.compile(rf"\[(?:\s*(?:{_PYTHON_STRING.pattern})\s*,?)*+\]")  # as pandas writes a list

_Splitter = Callable[[str], Sequence[str]]


@dataclass
class UserTable:
    """A user's table in memory.

    Attributes:
        name: The table's name in errors.
        has_header: If false, the headings are the column numbers.
        row_numbers: The line number of each row.
        columns: The cells, by heading.
        rows_with_missing_values: The indices of the rows in which `clear_missing_values` cleared a cell.
    """

    name: str
    has_header: bool
    row_numbers: list[int] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    rows_with_missing_values: set[int] = field(default_factory=set)

    @property
    def is_exported(self) -> bool:
        """Whether `write_glossary` wrote the table, so that each term cell is exactly one name."""
        return list(self.columns)[:6] == ["id", "term", "kind", "definition", "other_ids", "xrefs"]

    def clear_missing_values(self) -> None:
        """Clear markers such as R's `NA`, unless the rest of the row shows that they are names."""
        if len(self.columns) < 2 or self.is_exported:
            return
        first_column, second_column, *_ = self.columns.values()
        for heading, cells in self.columns.items():
            role = infer_role(heading)
            indices = [index for index, cell in enumerate(cells) if cell in _MISSING_VALUES]
            for index in indices:
                if cells is first_column:  # NA, noradrenaline
                    has_expansion = second_column[index].lower().startswith("n")
                    is_name = role in ("abbreviation", "term", None) and has_expansion
                else:  # one of a concept's several rows, or the concept "None"
                    has_other_rows = (
                        first_column[max(0, index - 1) : index + 2].count(first_column[index]) > 1
                    )
                    is_plausible = has_other_rows or cells[index].lower() == "none"
                    is_name = role == "term" and len(indices) < 3 and is_plausible
                if not (is_name and cells[index][0].isalpha()):
                    cells[index] = ""
                    self.rows_with_missing_values.add(index)


def build_concepts(
    table: UserTable,
    roles: Mapping[str, str],
    explicit_headings: Collection[str],
    collector: ConceptCollector,
) -> Iterator[Concept]:
    """Yield a concept part for each row.

    Args:
        table: The cells.
        roles: The role of each column.
        explicit_headings: The columns whose role the user gave.
        collector: Receives the preferred names and the counts of skipped rows.

    Raises:
        TableError: A row has only an id, a text is too long, or the commas in a column are ambiguous.
    """
    has_term_column = "term" in roles.values()
    # Row numbers identify nothing in another file, so they get the file's number as a prefix.
    has_local_ids = collector.input_number > 1 and has_term_column and _has_row_number_ids(table, roles)
    has_fsn_column = any(normalize_heading(heading) in ("fsn", "fully specified name") for heading in roles)
    is_exported = table.is_exported
    for index, values in enumerate(_iter_values_by_role(table, roles, explicit_headings)):
        if "language" in values and not collector.check_language(values["language"][0]):
            continue
        if "retired" in values.get("status", ()):
            collector.left_out["retired rows"] += 1
            continue
        names = [
            name for role in NAME_ROLES for text in values.get(role, ()) if (name := normalize_text(text))
        ]
        concept_id, *other_ids = values.get("id") or names[:1] or [""]
        lacks_term = has_term_column and not names
        if not concept_id or (lacks_term and index in table.rows_with_missing_values):
            collector.left_out["rows without a name"] += bool(values)
            continue
        if lacks_term and list(values) == ["id"]:
            raise TableError(table.name, table.row_numbers[index], "has an id but no term")

        sources = values.get("source", ())
        is_snomed = has_fsn_column or _SNOMED_ID.fullmatch(concept_id) or any(map(is_snomed_source, sources))
        if is_snomed and not is_exported:
            _move_semantic_tags(names, values.setdefault("type", []))
            if names and not values.get("id"):
                concept_id = names[0]
        if has_local_ids and concept_id.isdecimal():
            concept_id = f"{collector.input_number}:{concept_id}"
        kind = "".join(values.get("kind", ())).lower()
        if kind in _PREFERRED and names:
            collector.preferred_names.setdefault(concept_id, names[0])
        yield Concept(
            concept_id,
            names[0] if names else "",
            tuple(names[1:]),
            tuple(values.get("definition", ())),
            abbreviations=tuple(
                names if kind.startswith(("abbr", "acr")) else values.get("abbreviation", ())
            ),
            lay=tuple(names if kind.startswith("lay") else values.get("lay", ())),
            other_ids=(*other_ids, *values.get("other-id", ())),
            xrefs=tuple(values.get("xref", ())),
            parents=tuple(values.get("parent", ())),
            types=tuple(values.get("type", ())),
            sources=tuple(sources),
        )


def _iter_values_by_role(
    table: UserTable, roles: Mapping[str, str], explicit_headings: Collection[str]
) -> Iterator[dict[str, list[str]]]:
    """Split the cells of each row into values, and group these by role."""
    columns = [
        (role, table.columns[heading], _select_splitter(table, heading, roles, heading in explicit_headings))
        for heading, role in roles.items()
        if role != "ignore"
    ]
    for index, row_number in enumerate(table.row_numbers):
        values: dict[str, list[str]] = {}
        for role, cells, split_cell in columns:
            if cell := cells[index]:
                texts = split_cell(cell)
                if len(cell) > MAX_TEXT_CHARACTERS and max(map(len, texts), default=0) > MAX_TEXT_CHARACTERS:
                    reason = f"a term or definition of over {MAX_TEXT_CHARACTERS:,} characters"
                    raise TableError(table.name, row_number, reason)
                values.setdefault(role, []).extend(texts)
        for text in values.pop("text", ()):
            if re.search(r"[^\W\d]", text):
                values.setdefault("definition" if is_sentence(text) else "synonym", []).append(text)
        yield values


def _move_semantic_tags(names: list[str], types: list[str]) -> None:
    """Remove the semantic tag from each of `names`, and add it to `types`."""
    for index, name in enumerate(names):
        names[index], tag = split_semantic_tag(name, extra_tags=types)
        if tag not in types:
            types.append(tag)


def _has_row_number_ids(table: UserTable, roles: Mapping[str, str]) -> bool:
    return any(
        role == "id"
        and normalize_heading(heading) in ("", "id", "number", "num")
        and is_row_number_column(table.columns[heading])
        for heading, role in roles.items()
    )


def _select_splitter(
    table: UserTable, heading: str, roles: Mapping[str, str], is_explicit: bool
) -> _Splitter:
    """Return the function that splits a cell of the column `heading` into values."""
    role, normalized = roles[heading], normalize_heading(heading)
    if role == "status":
        return lambda cell: ["retired"] if _is_retired(normalized, cell.lower()) else []
    if role == "xref" and infer_role(heading) == "code?":
        words = heading.lower().replace("_", " ")
        prefix = normalize_namespace(re.sub(r" ?(?:concept )?(?:ids?|codes?|(?<!c)ui)$| ", "", words))
        return lambda cell: [code if ":" in code else f"{prefix}:{code}" for code in split_values(cell)]
    if role in ("id", "term", "definition") and table.is_exported:
        return lambda cell: [cell]
    if role == "definition":
        return lambda cell: split_values(cell) if cell.endswith("|") else [cell]
    if role == "id":
        return lambda cell: [] if _MISSING_ID.fullmatch(cell) else split_values(cell)
    has_single_names = infer_role(heading) in ("term", "definition", "subject?") or "desc" in normalized
    if role == "term" or role not in NAME_ROLES or has_single_names:
        return split_values
    if any("|" in cell or ";" in cell for cell in table.columns[heading]):
        return _split_names
    if role == "synonyms" or (not is_explicit and _has_comma_lists(table, heading, roles)):
        return _split_at_commas
    return _split_names


def _is_retired(heading: str, cell: str) -> bool:
    if heading.endswith("active"):
        return cell in _FALSE
    if heading in ("suppress", "invalid reason"):
        return cell not in _FALSE
    return cell in _RETIRED or (cell in _TRUE and heading != "status")


def _split_names(cell: str) -> Sequence[str]:
    """Split a Python list literal, or else at `|`, or else at semicolons and line breaks."""
    if cell.startswith("[") and _PYTHON_LIST.fullmatch(cell):
        return [literal[1:-1] for literal in _PYTHON_STRING.findall(cell)]
    return split_values(cell) if "|" in cell else re.split(r"[;\n]", cell)


def _split_at_commas(cell: str) -> Sequence[str]:
    if cell.startswith("[") and cell.endswith("]"):
        return _split_names(cell)
    names: list[str] = []
    for part in _LIST_COMMA.split(cell.replace("\n", ", ")):
        if names and _QUALIFIER.fullmatch(part):  # "Diabetes, type 2" is one name
            names[-1] += f",{part}"
        else:
            names.append(part)
    return names


def _has_comma_lists(table: UserTable, heading: str, roles: Mapping[str, str]) -> bool:
    """Return whether commas separate the names in a column, as they do under a plural heading.

    Raises:
        TableError: The cells contradict the heading, for example because the terms contain commas too.
    """
    cells, normalized = table.columns[heading], normalize_heading(heading)
    list_indices = [index for index, cell in enumerate(cells) if _is_comma_list(cell)]
    if not list_indices or any(cell.startswith(("['", '["')) for cell in cells):
        return False
    terms = next((table.columns[key] for key, role in roles.items() if role == "term"), [""] * len(cells))
    inverted_count = sum(map(_is_comma_list, terms))  # names such as "Toe, Hot"
    inverted_count += sum(_get_words(cells[index]) == _get_words(terms[index]) for index in list_indices)
    is_plural = normalized.endswith(("s", "aka", "called")) and normalized != "alias"
    if is_plural:
        is_ambiguous = 4 * inverted_count >= len(list_indices)
    else:  # a column of single names has few commas, or several rows for a term
        has_mostly_lists = 2 * len(list_indices) > sum(map(bool, cells))
        is_ambiguous = not inverted_count and has_mostly_lists and len(set(terms)) == len(terms)
    if is_ambiguous:
        raise TableError(
            table.name,
            table.row_numbers[list_indices[0]],
            f"'{cells[list_indices[0]][:60]}' may be one name or several; "
            f"choose with --column '{heading}=synonym' or --column '{heading}=synonyms'",
        )
    return is_plural


def _is_comma_list(cell: str) -> bool:
    return "," in cell and len(_split_at_commas(cell)) > 1


def _get_words(name: str) -> set[str]:
    return set(re.findall(r"\w+", name.lower()))
