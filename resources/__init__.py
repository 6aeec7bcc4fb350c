"""The lexicon, the abbreviations and the demo's sample."""

from pathlib import Path

RESOURCES = Path(__file__).parent
