"""The exceptions that are reported to users, and checks of optional dependencies."""

from importlib.util import find_spec

_EXTRA_MODULES = {
    "scispacy": ("scispacy", "spacy"),
    "train": ("torch", "transformers", "sentence_transformers", "datasets", "scipy", "sklearn", "matplotlib"),
    "deepspeed": ("deepspeed",),
}
# The extra cannot list scispaCy itself: see pyproject.toml.
_INSTALL_SCISPACY = "pip install --no-deps --ignore-requires-python scispacy==0.6.2"


class VocabkitError(Exception):
    """Invalid input, settings or installation. The message names the location and the cause."""


class WriteError(VocabkitError, OSError):
    """A failed write, as on a full disk. It takes the arguments of `OSError`: errno, strerror, filename."""

    def __str__(self) -> str:
        return f"{self.filename}: could not be written ({self.strerror})"


def has_extra(extra: str) -> bool:
    """Return whether the modules of `extra` are installed, without importing them."""
    return all(find_spec(module) for module in _EXTRA_MODULES[extra])


def require_extra(extra: str) -> None:
    """Raise `VocabkitError`, with the install command, if `extra` is not installed."""
    if not has_extra(extra):
        command = f"pip install -c constraints.txt '.[{extra}]'"
        if extra == "scispacy":
            command += f" && {_INSTALL_SCISPACY}"
        raise VocabkitError(f"this needs the '{extra}' extra; in a clone of vocabkit, run: {command}")


def summarize_error(error: BaseException) -> str:
    """Return the first non-empty line of the message of `error`, or else the name of its type."""
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)
