"""The lexicon: prefixes, roots and suffixes from the built-in lists, a user's lists, or both.

>>> lexicon = load_lexicon()
>>> "##algia" in lexicon.get_tokens()
True
"""

import os
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from vocabkit.errors import VocabkitError
from vocabkit.io.manifests import fingerprint
from vocabkit.io.paths import as_list, as_path
from vocabkit.io.text import StrPath
from vocabkit.morphology.affix_lists import Form, LexiconEntry, derive_forms, read_entries
from vocabkit.resources import RESOURCES
from vocabkit.tokenization.tokens import CONTINUATION

BUILTIN = "builtin"
BUILTIN_DIRECTORY = RESOURCES / "affixes"
DRUG = "drug"  # the semantic class of drug stems


@dataclass(frozen=True)
class Lexicon:
    """A list of morphemes. `entries` are in order of precedence."""

    entries: tuple[LexiconEntry, ...]

    def get_tokens(self) -> set[str]:
        """Return the WordPiece tokens of all written forms."""
        return {token for entry in self.entries for form in entry.forms for token in get_form_tokens(form)}

    @cached_property
    def forms(self) -> dict[Form, LexiconEntry]:
        """Every written or derived form, with the first entry that has it."""
        forms: dict[Form, LexiconEntry] = {}
        for entry in self.entries:
            for form in entry.forms:
                forms.setdefault(form, entry)
        for entry in self.entries:
            if not any(form.rule for form in entry.forms):
                for form in entry.forms:
                    for derived_form in derive_forms(form):
                        forms.setdefault(derived_form, entry)
        return forms

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the forms, independent of their order and meanings."""
        return fingerprint(sorted(self.forms))


def get_form_tokens(form: Form) -> list[str]:
    """Return the WordPiece tokens of `form`: a prefix starts a word, a suffix continues one, a root both."""
    if form.kind == "prefix":
        return [form.text]
    if form.kind == "suffix":
        return [CONTINUATION + form.text]
    return [form.text, CONTINUATION + form.text]


def load_lexicon(
    sources: Iterable[StrPath] = (BUILTIN,),
    *,
    bigrams: Container[str] | None = None,
    encoding: str | None = None,
) -> Lexicon:
    """Read affix lists. A user's entry takes precedence over a built-in one.

    Args:
        sources: Files, directories of `.tsv`, `.csv` and `.txt` files, and `builtin`.
        bigrams: The letter bigrams of a short text. Built-in entries that cannot occur in it are skipped.
        encoding: The encoding of the user's files. None detects it.

    Returns:
        The entries of all sources.

    Raises:
        VocabkitError: A source is missing, empty, too large or malformed.
    """
    names = dict.fromkeys(os.fspath(source) for source in as_list(sources))
    entries: list[LexiconEntry] = []
    for name in names:
        if name != BUILTIN:
            for path in _list_affix_files(as_path(name)):
                entries += read_entries(path, path.name, encoding=encoding)
    if BUILTIN in names:
        line_filter = None if bigrams is None else partial(_may_occur, bigrams)
        for path in _list_affix_files(BUILTIN_DIRECTORY):
            entries += read_entries(path, BUILTIN, encoding="utf-8", line_filter=line_filter)
    return Lexicon(tuple(entries))


def _may_occur(bigrams: Container[str], line: str) -> bool:
    """Short forms always pass, since their plural may start with other letters: `-y` gives `-ies`."""
    forms = line.partition("\t")[0].split(", ")
    return any(len(form) <= 4 or form.replace("/", "").lstrip("-")[:2] in bigrams for form in forms)


def _list_affix_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [file for file in sorted(path.iterdir()) if file.suffix.lower() in (".tsv", ".csv", ".txt")]
    if not files:
        raise VocabkitError(f"{path}: contains no .tsv, .csv or .txt list of affixes")
    return files
