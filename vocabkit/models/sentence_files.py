"""The files beside a model's weights: sentence-transformers' modules and settings, and licenses."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from vocabkit.errors import VocabkitError
from vocabkit.io.hub import resolve_model_path
from vocabkit.io.manifests import fingerprint_files, raise_if_unfinished
from vocabkit.io.paths import as_path
from vocabkit.io.text import StrPath
from vocabkit.models.card import read_card_metadata
from vocabkit.models.config import (
    CONFIG_FILE,
    FAMILIES,
    PICKLED_WEIGHTS_FILE,
    WEIGHTS_FILE,
    list_weight_files,
    locate_model_directory,
    read_json,
)
from vocabkit.privacy.contamination import TRAINING_HASHES_FILE
from vocabkit.tokenization.loading import LEGACY_FILES, TOKENIZER_FILES

MODULES_FILE = "modules.json"
_MODEL_SETTINGS_FILE = "config_sentence_transformers.json"
_ROUTER_FILE = "router_config.json"
_TEXT_SETTINGS_FILES = tuple(f"sentence_{family}_config.json" for family in FAMILIES)
_SENTENCE_FILES = (MODULES_FILE, _MODEL_SETTINGS_FILE, *_TEXT_SETTINGS_FILES)
_LICENSE_FILES = tuple(stem + suffix for stem in ("LICENSE", "NOTICE") for suffix in ("", ".txt", ".md"))
_INHERITED_FILES = (*_SENTENCE_FILES, *_LICENSE_FILES, TRAINING_HASHES_FILE)

# These modules depend only on the last hidden states, so they are valid for any vocabulary.
_ADAPTABLE_MODULES = ("Transformer", "Pooling", "Dense", "Normalize", "LayerNorm", "Dropout")
_UNADAPTABLE_REASONS = {
    "Router": "is a Router model, with separate modules for queries and for documents",
    "SpladePooling": "is a SPLADE model, whose vectors have a dimension for each token",
    "StaticEmbedding": "is a static model, with no encoder to learn new tokens from",
    "WordEmbeddings": "has a second table of word vectors, as `adapt --search` writes; "
    "start from the model that it was made from",
}

# The E5 models are trained with these prompts, but state that only in their cards.
E5_PROMPTS = {"query": "query: ", "document": "passage: "}
_E5_NAME = re.compile(r"(intfloat/)?(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?(@.*)?", re.I)


class ModuleEntry(Struct):
    """An entry of `modules.json`."""

    path: str
    type: str

    @property
    def class_name(self) -> str:
        """The class name. It is fully qualified unless the class is part of sentence-transformers."""
        return self.type.rpartition(".")[2] if self.type.startswith("sentence_transformers.") else self.type

    @property
    def subdirectory(self) -> str:
        """The normalized `path`, which is empty for the model directory itself."""
        return "/".join(Path(self.path).parts)


class _TextSettings(Struct):
    max_seq_length: int | None = None
    query_length: int | None = None
    document_length: int | None = None
    do_lower_case: bool | None = False


class _ModelSettings(Struct):
    model_type: str | None = None
    prompts: dict[str, str | None] | None = None
    default_prompt_name: str | None = None
    truncate_dim: int | None = None


class _RouterSettings(Struct):
    types: dict[str, str] = {}


class SentenceFiles:
    """The sentence-transformers configuration of a model. A plain `transformers` model has the defaults.

    Attributes:
        name: The model directory or Hub name.
        directory: The local model directory.
        modules: The entries of `modules.json`.
        text: The settings of the Transformer module.
        settings: The content of `config_sentence_transformers.json`.

    Raises:
        VocabkitError: The model does not exist, or one of these files is invalid.
    """

    def __init__(self, name: StrPath) -> None:
        self.name = name
        self.directory = resolve_model_path(name, [CONFIG_FILE, _ROUTER_FILE, *_SENTENCE_FILES])
        self.modules: list[ModuleEntry] = self._read_first([MODULES_FILE], list[ModuleEntry])
        self.text: _TextSettings = self._read_first(_TEXT_SETTINGS_FILES, _TextSettings)
        self.settings: _ModelSettings = self._read_first([_MODEL_SETTINGS_FILE], _ModelSettings)

    @property
    def starts_with_transformer(self) -> bool:
        """Whether the directory is also a `transformers` model."""
        if not self.modules:
            return True
        return self.modules[0].class_name.endswith("Transformer") and not self.modules[0].subdirectory

    @property
    def has_pooling(self) -> bool:
        """Whether the modules pool the hidden states."""
        return any(module.class_name == "Pooling" for module in self.modules)

    @property
    def is_cross_encoder(self) -> bool:
        """Whether the modules output scores instead of a vector."""
        return self.settings.model_type == "CrossEncoder"

    def get_prompts(self) -> dict[str, str]:
        """Return the prompts by name: the configured ones, or else those that the model is known to need."""
        prompts = {key: prompt or "" for key, prompt in (self.settings.prompts or {}).items()}
        return prompts if any(prompts.values()) else prompts | infer_prompts(self.name)

    def validate_adaptable(self) -> None:
        """Raise `VocabkitError` if a module would be invalid with another vocabulary."""
        names = [module.class_name for module in self.modules]
        reasons = [_UNADAPTABLE_REASONS[name] for name in names if name in _UNADAPTABLE_REASONS]
        reasons += [f"has the module {name!r}" for name in names if name not in _ADAPTABLE_MODULES]
        if reasons:
            raise VocabkitError(f"{self.name}: cannot be given new tokens or probed, since it {reasons[0]}")

    def download_model_files(self) -> list[Path]:
        """Download and return every file that affects the model's vectors."""
        raise_if_unfinished(self.directory)
        subdirectories = self._download_modules()
        if self.starts_with_transformer:
            locate_model_directory(self.name)
        else:
            resolve_model_path(self.name, [WEIGHTS_FILE, PICKLED_WEIGHTS_FILE])
        filenames = [CONFIG_FILE, _ROUTER_FILE, *_SENTENCE_FILES, *TOKENIZER_FILES]
        if not (resolve_model_path(self.name, TOKENIZER_FILES) / "tokenizer.json").is_file():
            resolve_model_path(self.name, [CONFIG_FILE, *LEGACY_FILES])
            filenames += LEGACY_FILES
        paths = {self.directory / filename for filename in filenames}
        paths.update(list_weight_files(self.directory))
        for subdirectory in subdirectories:
            paths.update((self.directory / subdirectory).rglob("*"))
        return sorted(filter(Path.is_file, paths))

    def download_inherited_files(self) -> None:
        """Download the files that `copy_inherited_files` copies."""
        resolve_model_path(self.name, [CONFIG_FILE, *_INHERITED_FILES])
        self._download_modules()

    def copy_inherited_files(self, directory: Path) -> None:
        """Copy the modules, settings, licenses and `seen.json` to the derived model in `directory`.

        Inferred prompts are added to the settings, so that `encode_query` and `encode_document` use them.
        """
        for filename in _INHERITED_FILES:
            if (self.directory / filename).is_file():
                shutil.copyfile(self.directory / filename, directory / filename)
        for module in self.modules:
            if module.class_name != "Transformer":
                (directory / module.path).mkdir(parents=True, exist_ok=True)
                for path in filter(Path.is_file, (self.directory / module.path).glob("*")):
                    shutil.copyfile(path, directory / module.path / path.name)
        prompts = infer_prompts(self.name)
        if prompts and not any((self.settings.prompts or {}).values()):
            settings = self._read_first([_MODEL_SETTINGS_FILE], dict[str, Any]) | {"prompts": prompts}
            (directory / _MODEL_SETTINGS_FILE).write_text(json.dumps(settings, indent=2), encoding="utf-8")

    def _download_modules(self) -> list[str]:
        """Download and return the modules' subdirectories, including those of a Router."""
        paths = [module.subdirectory for module in self.modules]
        if self.modules and self.modules[0].class_name in ("Router", "Asym"):
            paths += self._read_first([_ROUTER_FILE, CONFIG_FILE], _RouterSettings).types
        for path in paths:
            if Path(path).is_absolute() or ".." in Path(path).parts:
                raise VocabkitError(
                    f"{self.name}: {MODULES_FILE} names {path!r}, outside the model directory"
                )
        subdirectories = [path for path in paths if path]
        resolve_model_path(self.name, [CONFIG_FILE, *(f"{path}/*" for path in subdirectories)])
        return subdirectories

    def _read_first(self, filenames: Sequence[str], expected_type: Any) -> Any:
        """Read the first of `filenames` that exists, or return `expected_type()`."""
        for filename in filenames:
            if (self.directory / filename).is_file():
                return read_json(self.directory / filename, expected_type, "a file of sentence-transformers")
        return expected_type()


def infer_prompts(name: StrPath) -> dict[str, str]:
    """Return the prompts that the model `name` needs although its files do not configure them.

    >>> infer_prompts("intfloat/e5-small-v2")["document"]
    'passage: '
    """
    names = [str(name)]
    directory = as_path(name)
    if directory.is_dir():  # a local copy of E5, or a model that vocabkit derived from it
        metadata = read_card_metadata(directory)
        indexed_names = re.findall(r"'name': '([^']*)'", str(metadata.get("model-index")))
        names = [directory.resolve().name, *indexed_names[:1]]
        if "vocabkit_lineage" in metadata:
            names.append(str(metadata.get("base_model")))
    return dict(E5_PROMPTS) if any(map(_E5_NAME.fullmatch, names)) else {}


def compute_embedder_fingerprint(name: StrPath) -> str:
    """Return a hash of the weights, tokenizer, modules and prompts of the model `name`, not of its path."""
    return fingerprint_files(SentenceFiles(name).download_model_files())
