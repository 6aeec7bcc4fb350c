"""The defaults and limits of the options that `link`, `Linker.link` and the spaCy component share."""

from vocabkit.errors import VocabkitError

DEFAULT_MIN_CONFIDENCE = 0.5
MAX_RUNNERS_UP = 10


def validate_link_options(min_confidence: float, runners_up: int) -> None:
    """Raise `VocabkitError` if `min_confidence` or `runners_up` is out of range."""
    if not 0 <= min_confidence <= 1:
        raise VocabkitError(f"min_confidence must be between 0 and 1, got {min_confidence}")
    if not 0 <= runners_up <= MAX_RUNNERS_UP:
        raise VocabkitError(f"runners_up must be between 0 and {MAX_RUNNERS_UP}, got {runners_up}")
