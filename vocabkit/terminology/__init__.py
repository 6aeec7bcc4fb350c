"""Terminologies as they are published, and users' own glossaries, as concepts with names, ids and parents."""

from vocabkit.terminology.api import (
    Glossary,
    load_terminology,
    read_terminology,
    save_terminology,
    write_glossary,
)
from vocabkit.terminology.concepts import Concept, Terminology

__all__ = [
    "Concept",
    "Glossary",
    "Terminology",
    "load_terminology",
    "read_terminology",
    "save_terminology",
    "write_glossary",
]
