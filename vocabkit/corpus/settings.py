"""The settings of `split`."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from vocabkit.errors import VocabkitError
from vocabkit.io.text import normalize_encoding
from vocabkit.settings import Settings

Format = Literal[
    "auto",
    "jats", "pubmed", "bioc", "medline", "ris", "pubtator", "cord19", "fhir", "jsonl", "csv",
    "text", "paragraphs", "wrapped", "sentences",
]  # fmt: skip


class SplitSettings(Settings, frozen=True, kw_only=True):
    """The settings that determine the text of a corpus.

    Attributes:
        splitter: `scispacy`, `fast`, or the name or directory of a spaCy pipeline. None is `scispacy` if it
            is installed, and otherwise `fast`.
        format: The format of all input files; `auto` detects it for each file. `paragraphs`, `wrapped` and
            `sentences` are layouts of plain text.
        text_column: The table column that has the text. None looks for the usual names.
        sample: Keep about this many sentences, as whole documents. None keeps all.
        validation_share: The probability that a patient or document is held out for validation.
        seed: The seed of the sample and of the validation part.
        licences: Keep only documents under these licences. Empty keeps all.
        exclude: A file of PMC ids, PMIDs, DOIs or row ids to leave out.
        shard: `I/N` to process only part I of N of the inputs.
        encoding: The encoding of text that is not UTF-8. None detects it.
        language: Selects the abbreviations, and the version of a translated article.
        drop_retracted: Whether to leave out retracted articles, which are otherwise only marked.

    Raises:
        VocabkitError: `encoding` or `shard` is invalid.
    """

    splitter: str | None = None
    format: Format = "auto"
    text_column: str | None = None
    sample: Annotated[int, Meta(ge=1)] | None = None
    validation_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.02
    seed: int = 42
    licences: tuple[str, ...] = ()
    exclude: str | None = None
    shard: str | None = None
    encoding: str | None = None
    language: Literal["en", "de", "es", "fr"] = "en"
    drop_retracted: bool = False

    def __post_init__(self) -> None:
        normalize_encoding(self.encoding)
        parse_shard(self.shard)


def parse_shard(shard: str | None) -> tuple[int, int]:
    """Return `(part_index, part_count)`. Schedulers count from 0 or from 1, so part N is part 0."""
    if shard is None:
        return 0, 1
    match = re.fullmatch(r"(\d{1,5})/(\d{1,5})", shard.strip())
    if not match or int(match[2]) < max(int(match[1]), 1):
        raise VocabkitError(
            f"shard '{shard}': expected I/N with I from 0 to N-1 or from 1 to N, such as 3/16"
        )
    part_index, part_count = map(int, match.groups())
    return part_index % part_count, part_count
