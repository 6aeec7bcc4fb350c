"""The token allowlist: the corpus words that may appear in tokens and outputs. See docs/privacy.md."""

from vocabkit.privacy.allowlist import (
    ALLOW_ALL_WORDS,
    MIN_SOURCES,
    SOURCES,
    TokenAllowlist,
    build_allowlist,
    build_corpus_allowlist,
)

__all__ = [
    "ALLOW_ALL_WORDS",
    "MIN_SOURCES",
    "SOURCES",
    "TokenAllowlist",
    "build_allowlist",
    "build_corpus_allowlist",
]
