"""The model card: a `README.md` that records a model's lineage and is safe to upload with it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from vocabkit import __version__
from vocabkit.arguments import SavedModel
from vocabkit.io.hub import resolve_model_path
from vocabkit.io.text import StrPath
from vocabkit.models.config import CONFIG_FILE, FAMILIES, get_declared_head, read_config, read_json
from vocabkit.tokenization.pipelines import is_phrase_splitter, list_steps

CARD_FILE = "README.md"
REENCODE_WARNING = "Vectors that an earlier model made do not match this one's: encode stored texts again."
_MAX_METADATA_CHARACTERS = 1_000_000
# Metadata that also holds for a derived model, unlike the base's benchmark results and widgets.
_INHERITED_KEYS = ("license", "license_name", "license_link", "language", "tags")
_UNIGRAM_FAMILIES = {"xlm-roberta", "deberta-v2"}
_PIPELINE_TAGS = {
    "masked_lm": "fill-mask",
    "pretraining": "fill-mask",
    "sequence_logits": "text-classification",
    "token_logits": "token-classification",
    "spans": "question-answering",
    "encoder": "feature-extraction",
}
_TEMPLATE = """\
---
{{ card_data }}
---

# {{ title }} with vocabkit

Made with vocabkit {{ version }}. It loads in `{{ library_name }}`, without vocabkit.

{% if pipeline_tag in ("sentence-similarity", "feature-extraction", "fill-mask") -%}
**{{ reencode_warning }}**

{% endif -%}
{% for note in notes -%}
{{ note }}

{% endfor -%}
## Runtimes

{% if tokenizer_type == "legacy" -%}
- `transformers` reads its tokenizer.
{% else -%}
- `AutoTokenizer` and `sentence-transformers` read its tokenizer. So does any runtime that loads \
`tokenizer.json` with the `tokenizers` library, as one does beside an ONNX export.
{% if tokenizer_type == "custom" -%}
- **llama.cpp and Ollama cannot**, nor can a runtime that reads only `vocab.txt`: they build a tokenizer of \
their own from the tokens, and this one has rules that they lack.
{% else -%}
- It is its family's usual tokenizer. Runtimes that build their own from the tokens, as llama.cpp and Ollama \
do, are untested: compare their token ids with `AutoTokenizer`'s.
{% endif -%}
{% endif %}
## Lineage

{% for step in lineage -%}
{{ loop.index }}. {{ step }}
{% endfor %}
{% if details -%}
## The last step

| | |
| --- | --- |
{% for key, value in details -%}
| {{ key }} | {{ value }} |
{% endfor %}
{% endif -%}
## Before you share it

{{ "The licence of the model that it started from applies" if has_base else "No licence is stated" }}.
Added tokens and trained weights can reveal words of the training text, so review them
if that text is private. `manifest.json` records local settings, and need not be uploaded.

"""


def write_model_card(
    directory: Path,
    base: StrPath | None,
    step: str,
    *,
    details: Mapping[str, str | int | float] | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Write the card of a saved model. `step`, `details` and `notes` must contain no path or corpus text.

    Args:
        directory: The model directory.
        base: The model that it was derived from, or None if it was trained from scratch. The lineage
            continues that of the base's card. Only a Hub model is named, since a local path may be private.
        step: One sentence that describes how the model was derived.
        details: The rows of a table about `step`.
        notes: Additional Markdown paragraphs.
    """
    from huggingface_hub import ModelCard, ModelCardData

    base_directory = None if base is None else resolve_model_path(base, [CONFIG_FILE, CARD_FILE])
    base_metadata = read_card_metadata(base_directory) if base_directory else {}
    lineage = _to_strings(base_metadata.get("vocabkit_lineage"))
    origin = str(base_metadata.get("base_model", "")) if lineage else ""
    if isinstance(base, SavedModel):
        origin = base.hub_name or origin
    elif base is not None and not Path(base).expanduser().exists():
        origin = str(base).partition("@")[0]
    if not lineage:
        start = "random weights" if base is None else origin or "a local model"
        lineage.append(f"Started from {start}.")
    lineage.append(step)

    metadata = {key: base_metadata[key] for key in _INHERITED_KEYS if _is_strings(base_metadata.get(key))}
    metadata["tags"] = [*_to_strings(metadata.get("tags")), "vocabkit"]
    metadata |= _get_usage_metadata(directory, base_directory, base_metadata)
    card = ModelCard.from_template(
        ModelCardData(**metadata, base_model=origin or None, vocabkit_lineage=lineage),
        template_str=_TEMPLATE,
        title=f"{_format_inline(origin)}, changed" if origin else "A model made",
        version=__version__,
        reencode_warning=REENCODE_WARNING,
        notes=notes,
        tokenizer_type=_classify_tokenizer(directory),
        lineage=map(_format_inline, lineage),
        details=[(_format_inline(key), _format_inline(value)) for key, value in (details or {}).items()],
        has_base=base is not None,
    )
    card.save(directory / CARD_FILE)


def read_card_metadata(directory: Path) -> dict[str, Any]:
    """Return the YAML metadata of the card in `directory`. A missing or invalid card has none."""
    try:
        with (directory / CARD_FILE).open(encoding="utf-8-sig") as file:
            match = re.match(r"\s*---\n(.*?)\n---", file.read(_MAX_METADATA_CHARACTERS), re.DOTALL)
        # `ModelCard.load` would read the language code `no` as False.
        metadata = match and yaml.load(match[1], yaml.BaseLoader)
    except (OSError, ValueError, yaml.YAMLError, RecursionError):
        return {}
    return metadata if isinstance(metadata, dict) else {}


def _classify_tokenizer(directory: Path) -> str:
    """Return `legacy` without a tokenizer.json, `custom` if its tokens do not define it, or `standard`."""
    path = directory / "tokenizer.json"
    if not path.is_file():
        return "legacy"
    tokenizer = read_json(path, dict[str, Any], "a tokenizer")
    if any(map(is_phrase_splitter, list_steps(tokenizer.get("pre_tokenizer")))):
        return "custom"
    is_unigram = tokenizer["model"].get("type") == "Unigram"
    model_type = read_config(directory / CONFIG_FILE)["model_type"]
    return "custom" if is_unigram and model_type in FAMILIES.keys() - _UNIGRAM_FAMILIES else "standard"


def _get_usage_metadata(
    directory: Path, base_directory: Path | None, base_metadata: Mapping[str, Any]
) -> dict[str, str]:
    """Return `library_name` and `pipeline_tag`. The base's values apply while the head is unchanged."""

    def get_architecture(model_directory: Path) -> tuple[str, bool]:
        head = get_declared_head(read_config(model_directory / CONFIG_FILE)) or "encoder"
        return head, (model_directory / "modules.json").is_file()

    head, has_pooling = get_architecture(directory)
    usage = {
        "library_name": "sentence-transformers" if has_pooling else "transformers",
        "pipeline_tag": "sentence-similarity" if has_pooling else _PIPELINE_TAGS[head],
    }
    if base_directory and get_architecture(base_directory) == (head, has_pooling):
        usage |= {key: base_metadata[key] for key in usage if isinstance(base_metadata.get(key), str)}
    return usage


def _to_strings(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def _is_strings(value: Any) -> bool:
    return isinstance(value, str) or value == _to_strings(value)


def _format_inline(value: object) -> str:
    r"""Format and escape `value` for a Markdown line or table cell.

    >>> print(_format_inline("a|b <i>"), _format_inline(12000), _format_inline(0.98765))
    a\|b \<i\> 12,000 0.9877
    """
    if isinstance(value, float):
        return f"{value:.4g}"
    if type(value) is int:
        return f"{value:,}"
    return re.sub(r"([\\|<>\[\]])", r"\\\1", " ".join(str(value).split()))
