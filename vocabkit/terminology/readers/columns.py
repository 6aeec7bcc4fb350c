"""Assign a role to each column of a user's table, from its heading or else from its cells."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from statistics import median

from vocabkit.errors import VocabkitError

NAME_ROLES = ("term", "synonym", "synonyms", "abbreviation", "lay")
ROLES = (
    *("id", *NAME_ROLES, "definition"),
    *("other-id", "xref", "parent", "type", "source", "language", "kind", "status", "ignore"),
)
Columns = Mapping[str, Sequence[str]]

_NAME = r"(?:names?|terms?|labels?|headings?|titles?|strings?|str|text|words?|phrases?|display|concept)"
_PREFERRED = r"preferred|pref|canonical|standard|official|approved|main|primary"
_FORMAL = r"concept|medical|clinical|technical|scientific|professional|generic|long|full|display|english"
_ALTERNATIVE = (
    r"other|alt|alternate|alternative|brand|trade|common|entry|short|previous|former|additional|latin"
)
_LAY = r"lay|layman|laymans|layperson|plain|simple|everyday|consumer|colloquial|patient friendly"
_CODE_SYSTEM = (
    r"(?:umls |rx ?)?cui|umls|mesh|snomed(?: ?ct)?|sct|loinc|rx ?norm|omim|omop|hpo?|ncit|atc|cpt|mondo|doid"
    r"|chebi|drug ?bank|hgnc|entrez|med ?dra|orpha(?:net)?|radlex|icd ?\d*(?: ?(?:cm|pcs))?"
)
_ID = r"(?:ids?|codes?|ui|identifiers?|iri|uri|curie|num|number|no)"
_CATEGORY = (
    r"categor(?:y|ies)|class|group|chapter|section|specialty|speciality|domain|topic|family|system|types?"
)
# The first pattern that matches the whole heading gives its role. A role that ends in `?` is provisional,
# and `assign_roles` resolves it from the cells and the other columns.
_HEADING_PATTERNS = (
    ("index?", r"|unnamed|index|row|no|nr|s no"),
    ("ignore", r"reviewer|editor|owner|pos|part of speech"),
    ("ignore", r"standard concept|tty|ts|stt|ispref|[als]ui|s[acd]ui|srl|cvf"),
    ("parent", rf"(?:parents?|is a|broader)(?: concept)?(?: (?:{_ID}|cuis?))?"),
    ("kind", r"kind|(?:name|term|synonym) (?:kind|type|status)|(?:is )?preferred"),
    ("status", r"(?:is )?(?:obsolete|deprecated|retired|active)|status|suppress|invalid reason"),
    ("language", r"lang|language(?: code)?|lat|locale"),
    ("source", r"sab|sources?|ontolog(?:y|ies)|vocabulary(?: id)?|code system"),
    ("other-id", rf"(?:alt|alternate|alternative|other|old|previous|secondary) {_ID}"),
    ("xref", r"(?:db ?)?xrefs?|cross references?"),
    ("id", rf"(?:concept ?|class |term )?{_ID}"),
    (
        "type",
        rf"tuis?|sty|semantic tag|(?:\w+ )?(?:sub)?(?:{_CATEGORY})(?: {_NAME})?|"
        r"(?:semantic |description )?type ids?",
    ),
    ("ignore", rf"(?:\w+ )?(?:sub)?(?:parent|row|source|author|editor|reviewer|user|{_CATEGORY}) .*"),
    ("code?", rf"(?:{_CODE_SYSTEM})(?: concept)?(?: ?{_ID})?"),
    ("id?", rf"(?:\w+ )+{_ID}"),
    (
        "ignore",
        r"(?:\w+ )*(?:comments?|(?<!scope )notes?|remarks?|info|examples?|references?|urls?|links?|by)",
    ),
    ("ignore", r"(?:\w+ )*(?:date|count|frequency|freq|score|rank|version|author|page|units?|pronunciation)"),
    ("ignore", r"(?:related|broad|narrow) (?:synonyms?|terms?|names?)|see also|antonyms?"),
    (
        "abbreviation",
        r"(?:\w+ )*(?:abbreviations?|abbrev|abbr|acronyms?|shorthand|short forms?|symbols?|sf)(?: \w+)?",
    ),
    ("lay", rf"(?:in )?(?:{_LAY})(?: (?:english|language))?(?: (?:{_NAME}|synonyms?|equivalent|wording))?"),
    ("lay", r"patients? (?:terms?|words?|wording|language|phrases?)"),
    ("synonym", r"(?:\w+ )*(?:synonyms?|syns?|alias(?:es)?|variants?)(?: \w+)?|aka|also (?:known as|called)"),
    ("synonym", rf"(?:{_ALTERNATIVE})(?: (?:{_NAME}|spellings?|forms?))?|short desc(?:ription)?|shortname"),
    (
        "term",
        rf"(?:(?:{_PREFERRED}|{_FORMAL}) )*(?:{_NAME}|expansions?|expanded|stands for|lf|sense|fsn|medical)",
    ),
    ("term", rf"generic|english|fully specified name|(?:{_PREFERRED}|long|full|expanded) forms?|{_NAME} en"),
    ("?", rf"{_NAME} \w\w|spanish|french|german|translation|indications?|route|dose|maps to|target|value"),
    (
        "definition",
        r"(?:\w+ )*(?:definitions?|def|meanings?|descriptions?|desc|gloss|explanations?|scope notes?)",
    ),
    ("subject?", rf"(?:\w+ )+{_NAME}"),
    ("subject?", r"(?:disease|disorder|condition|drug|medication|medicine|symptom|procedure|test|finding)s?"),
    ("subject?", r"diagnos[ie]s|dx|chemical|gene|phenotype|entity|entry|mention|keyword|ingredient|problem"),
)
_ID_ORDER = ("concept id", "conceptid", "class id", "cui", "code", "id", "identifier", "ui")
_TERM_ORDER = (
    rf"(?:{_PREFERRED}) .*",
    "concept name|name",
    "terms?",
    r"(?:long|full) .*",
    "heading|label|str",
)
_CODE = re.compile(r"https?://\S+|(?:[A-Za-z][\w.]*[:_])?[A-Za-z]{0,6}-?\d[\w.]*(?:-\d+)?")
_SENTENCE = re.compile(r"(?:\S++\s++){2,}+\S+\.|(?:\S++\s++){9,}+\S+")
_NON_NAME = re.compile(r"[\W\d]*|https?://\S+|(?i:true|false|[yn])|[Yy]es|[Nn]o|\d{4}-\d\d-\d\d.*")


def validate_roles(roles: Mapping[str, str]) -> dict[str, str]:
    """Return a copy of `roles`. Raise `VocabkitError` if a value is not in `ROLES`."""
    for name, role in roles.items():
        if role not in ROLES:
            raise VocabkitError(f"--column {name}={role}: the role must be one of {', '.join(ROLES)}")
    return dict(roles)


def normalize_heading(heading: str) -> str:
    """Return the lowercase words of `heading`, without a trailing number.

    >>> normalize_heading("prefLabel"), normalize_heading("Synonym(s) 2"), normalize_heading("ICD-10 code")
    ('pref label', 'synonyms', 'icd 10 code')
    """
    text = re.sub("['’]", "", heading[:100].replace("(s)", "s"))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return " ".join(re.findall(r"[^\W_]+", text.lower())).rstrip("0123456789 ")


@lru_cache(maxsize=4096)
def infer_role(heading: str) -> str | None:
    """Return the role that `heading` suggests, which may be provisional, or None."""
    normalized = normalize_heading(heading)
    if len(normalized.split()) > 4 or (not normalized and heading.strip(" #")):
        return None
    without_parentheses = normalize_heading(heading.partition("(")[0]) or normalized
    for text in (normalized, without_parentheses):
        for role, pattern in _HEADING_PATTERNS:
            if re.fullmatch(pattern, text):
                return role
    return None


def is_code_column(cells: Sequence[str]) -> bool:
    """Return whether over 90% of the nonempty cells are codes."""
    sample = _sample_cells(cells)
    return 10 * sum(1 for cell in sample if _CODE.fullmatch(cell[:200].partition("|")[0])) > 9 * len(sample)


def is_row_number_column(cells: Sequence[str]) -> bool:
    """Return whether a column of ids seems to count the rows."""
    return "0" in cells or "1" in cells


def is_sentence(text: str) -> bool:
    """Return whether `text` has eight words, or three words and a final period."""
    return text.count(" ") >= (2 if text.endswith(".") else 7)


def assign_roles(
    columns: Columns, explicit_roles: Mapping[str, str], table_name: str, *, has_header: bool
) -> dict[str, str]:
    """Return the role of each column.

    Args:
        columns: The cells, by heading.
        explicit_roles: The roles that the user gave, by heading. That of `*` applies to ambiguous columns.
        table_name: The table's name in errors.
        has_header: If false, a column may get the role `text`, which mixes synonyms and definitions.

    Raises:
        VocabkitError: A role is ambiguous, or no column contains names.
    """
    roles = {}
    for heading in columns:
        inferred_role = infer_role(heading) if has_header else None
        roles[heading] = explicit_roles.get(heading) or inferred_role or "?"
    inferred = [heading for heading in columns if heading not in explicit_roles]
    if len(columns) > 1:
        for heading in inferred:
            roles[heading] = _refine_role(heading, roles[heading], columns, has_header=has_header)
    _assign_id(roles, inferred, columns)
    if has_header:
        _assign_term(roles, inferred, columns)
    else:
        _assign_positional_roles(roles, inferred, columns)
    roles |= {heading: explicit_roles.get("*", "?") for heading, role in roles.items() if role.endswith("?")}

    ambiguous = next((heading[:40] for heading, role in roles.items() if role == "?"), None)
    if ambiguous is None and not set(NAME_ROLES).isdisjoint(roles.values()):
        return roles
    reason = (
        "no column contains terms" if ambiguous is None else f"the role of column '{ambiguous}' is ambiguous"
    )
    summary = ", ".join(f"{heading[:40]}={role}" for heading, role in list(roles.items())[:40])
    raise VocabkitError(
        f"{table_name}: {reason} ({summary}); name it with --column '{ambiguous or 'NAME'}=ROLE', where "
        "ROLE is id, term, synonym, abbreviation, lay, definition, type or ignore"
    )


def _sample_cells(cells: Sequence[str]) -> list[str]:
    nonempty_cells = list(filter(None, cells))
    return nonempty_cells[:: len(nonempty_cells) // 2000 + 1]


def _is_majority(predicate: Callable[[str], object], sample: Sequence[str]) -> bool:
    return 2 * sum(1 for cell in sample if predicate(cell)) > len(sample)


def _compute_mean_frequency(cells: Sequence[str]) -> float:
    """Return how often a value occurs on average. Categories repeat, and names rarely do."""
    counts = Counter(filter(None, cells))
    return counts.total() / max(1, len(counts))


def _refine_role(heading: str, role: str, columns: Columns, *, has_header: bool) -> str:
    """Correct the `role` that a heading suggests, from the cells of its column."""
    sample = _sample_cells(columns[heading])
    if not sample:
        return "ignore"
    is_first = heading == next(iter(columns))
    has_names = not all(map(_NON_NAME.fullmatch, sample))
    if role == "?" and is_code_column(sample):
        has_long_codes = all(re.search(r"[A-Za-z].*\d\d|\d{6}", cell) for cell in sample)
        if is_first or has_long_codes:
            return "id?" if has_header else "code?"
    if not has_names and role in ("?", "index?", "subject?", *NAME_ROLES):
        return "ignore"
    if role == "?" and has_header and _compute_mean_frequency(columns[heading]) >= 20:
        return "ignore"
    if role == "index?" or (role in ("code?", "id?") and _is_majority(lambda cell: " " in cell, sample)):
        return "?"
    if role == "kind" and normalize_heading(heading) == "preferred" and has_names:
        return "term"
    may_be_definition = role == "lay" or (has_header and role == "?" and not is_first)
    return "definition" if may_be_definition and _is_majority(_SENTENCE.fullmatch, sample) else role


def _assign_id(roles: dict[str, str], inferred: Sequence[str], columns: Columns) -> None:
    """Make the best column of codes the id, and the other ones cross-references."""
    candidates = [heading for heading in inferred if roles[heading] in ("id", "code?", "id?")]
    complete_count = sum(roles[heading] != "id?" and all(columns[heading]) for heading in candidates)
    other_headings = [heading for heading in roles if heading not in candidates]
    other_stems = {normalize_heading(heading).partition(" ")[0] for heading in other_headings}
    has_subject = "subject?" in roles.values()
    has_id = any(roles[heading] == "id" for heading in other_headings)

    def is_row_counter(heading: str) -> bool:
        is_plain_id = normalize_heading(heading) == "id"
        return is_plain_id and complete_count > 1 and is_row_number_column(columns[heading])

    def rank_candidate(heading: str) -> tuple[bool, int, bool]:
        normalized = normalize_heading(heading)
        priority = _ID_ORDER.index(normalized) if normalized in _ID_ORDER else len(_ID_ORDER)
        return is_row_counter(heading), priority, roles[heading] == "id?"

    for heading in sorted(candidates, key=rank_candidate):
        stem = normalize_heading(heading).partition(" ")[0]
        # `batch_id` must not merge its rows into one concept, but `drug_id` identifies `drug_name` or `term`.
        identifies_term = stem in other_stems or (infer_role(stem) == "subject?" and not has_subject)
        if has_id:
            roles[heading] = "ignore" if roles[heading] == "id?" or is_row_counter(heading) else "xref"
        elif roles[heading] != "id?" or identifies_term or _compute_mean_frequency(columns[heading]) == 1:
            roles[heading] = "id"
            has_id = True


def _assign_term(roles: dict[str, str], inferred: Sequence[str], columns: Columns) -> None:
    """Make the best column of names the term, and the other ones synonyms."""

    def find_headings(role: str) -> list[str]:
        return [heading for heading in inferred if roles[heading] == role]

    def rank_candidate(heading: str) -> int:
        normalized = normalize_heading(heading)
        ranks = (rank for rank, pattern in enumerate(_TERM_ORDER) if re.fullmatch(pattern, normalized))
        return next(ranks, len(_TERM_ORDER))

    explicit_terms = [heading for heading in roles if heading not in inferred and roles[heading] == "term"]
    candidates = explicit_terms[:1] + sorted(find_headings("term"), key=rank_candidate)
    subjects = find_headings("subject?") or find_headings("?")
    # `drug` next to `generic_name` is another name, but next to a plain `term` it is ambiguous.
    are_qualified = not explicit_terms and all(" " in normalize_heading(heading) for heading in candidates)
    if len(subjects) == 1 and (not candidates or (are_qualified and find_headings("subject?"))):
        candidates = [*subjects, *candidates]
    elif not candidates and not subjects:
        candidates = _select_description(find_headings("definition"), columns, has_id="id" in roles.values())
    if not candidates:
        return
    term, *others = candidates
    roles[term] = "term"
    category_frequency = 1.5 * _compute_mean_frequency(columns[term])  # a `label` may be a category
    for heading in others:
        roles[heading] = "?" if _compute_mean_frequency(columns[heading]) >= category_frequency else "synonym"


def _select_description(headings: Sequence[str], columns: Columns, *, has_id: bool) -> list[str]:
    """Return at most one column that can serve as the term: a code's description, or short meanings."""
    for heading in sorted(headings, key=lambda heading: "long" not in normalize_heading(heading)):
        lengths = (cell.count(" ") + 7 * is_sentence(cell) for cell in _sample_cells(columns[heading]))
        if (has_id and "desc" in normalize_heading(heading)) or median(lengths) < 7:
            return [heading]
    return []


def _assign_positional_roles(roles: dict[str, str], inferred: Sequence[str], columns: Columns) -> None:
    """Make the first column of text the term, and the other ones `text` unless they look like categories."""
    for heading in inferred:
        if roles[heading] != "?":
            continue
        if "term" not in roles.values():
            roles[heading] = "term"
        elif _compute_mean_frequency(columns[heading]) < 3:
            roles[heading] = "text"
