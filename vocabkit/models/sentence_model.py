"""The sentence-transformers pipeline that turns texts into vectors. The library is imported on first use."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import nn

from vocabkit.errors import VocabkitError
from vocabkit.io.text import StrPath
from vocabkit.models.config import get_max_positions
from vocabkit.models.loading import load_model, suppress_transformers_logs, translate_load_errors
from vocabkit.models.sentence_files import MODULES_FILE, SentenceFiles, infer_prompts
from vocabkit.models.tokenizer import Batch, Role, TextTokenizer


def load_sentence_model(name: StrPath, device: torch.device, max_length: int | None) -> Any:
    """Load a frozen float32 `SentenceTransformer` or `SparseEncoder`, with at most `max_length` tokens.

    Raises:
        VocabkitError: The model does not load, needs remote code, is incomplete, or has no single vector.
    """
    files = SentenceFiles(name)
    if files.settings.model_type == "MultiVectorEncoder":
        raise VocabkitError(f"{name}: is a late-interaction model, with no single vector for a text")
    for entry in files.modules:
        if "." in entry.class_name:
            raise VocabkitError(f"{name}: needs the module {entry.type!r}, and a model's code is never run")
    files.download_model_files()
    with translate_load_errors(f"{name}: sentence-transformers cannot load it"):
        from sentence_transformers import SentenceTransformer, SparseEncoder

        is_sparse = files.settings.model_type == "SparseEncoder"
        model_class: Any = SparseEncoder if is_sparse else SentenceTransformer
        model = model_class(
            str(files.directory),
            device=str(device),
            local_files_only=True,
            model_kwargs={"dtype": torch.float32},
        )
    if files.starts_with_transformer:
        _validate_complete(model, name)
    if not any(model.prompts.values()):
        model.prompts |= infer_prompts(name)
    for module in filter(_is_transformer, model.modules()):
        position_count = get_max_positions(module.config.to_dict())  # the library exceeds RoBERTa's by two
        for attribute in ("max_seq_length", "query_length", "document_length"):
            if length := getattr(module, attribute, None):
                setattr(module, attribute, min(length, position_count, max_length or position_count))
    return model.float().eval().requires_grad_(False)


def load_pooling_modules(files: SentenceFiles) -> list[nn.Module]:
    """Load the modules that follow the Transformer in `modules.json`.

    Raises:
        VocabkitError: A module does not load.
    """
    with translate_load_errors(f"{files.name}: a module in {MODULES_FILE} does not load"):
        from sentence_transformers.util import import_from_string

        return [
            import_from_string(entry.type).load(str(files.directory), subfolder=entry.path).float()
            for entry in files.modules
            if entry.class_name != "Transformer"
        ]


def create_sentence_model(
    base_model: Any,
    get_tokenizer: Callable[[Role], TextTokenizer],
    pooling_modules: Sequence[nn.Module],
    truncate_dim: int | None,
) -> Any:
    """Return a `SentenceTransformer` that shares the weights of `base_model`.

    Args:
        base_model: A `transformers` model without a head.
        get_tokenizer: Returns the tokenizer of a role, which also adds the prompt.
        pooling_modules: The modules that follow `base_model`. If empty, mean pooling is used.
        truncate_dim: The number of leading dimensions of each vector to keep. None keeps all.
    """
    with suppress_transformers_logs():
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Pooling

        modules = [_SharedTransformer(base_model, get_tokenizer), *pooling_modules]
        if not pooling_modules:
            modules.append(Pooling(base_model.config.hidden_size, "mean"))
        return SentenceTransformer(
            modules=modules, device=str(base_model.device), local_files_only=True, truncate_dim=truncate_dim
        )


def extract_tokenizer(model: Any, role: Role, name: str) -> TextTokenizer:
    """Return the tokenizer that `model`, from `load_sentence_model`, uses for `role`.

    Raises:
        VocabkitError: The model `name` starts with a Router that has no route for `role`.
    """
    module = model[0]
    if hasattr(module, "sub_modules"):
        try:
            module = module.sub_modules[module._resolve_route(None if role == "text" else role, "text")][0]
        except ValueError:
            raise VocabkitError(f"{name}: its Router has no route for a {role}") from None
    prompt = model.prompts.get(model.default_prompt_name if role == "text" else role) or ""
    tokenizer = getattr(module, "tokenizer", None)
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if isinstance(backend, Tokenizer):
        backend = Tokenizer.from_str(backend.to_str())
        backend.no_padding()
    else:
        backend = None
    if not _is_transformer(module):
        truncation = backend and backend.truncation
        return TextTokenizer(backend, prompt, int(truncation["max_length"]) if truncation else None)
    max_length = int(getattr(module, f"{role}_length", None) or module.max_seq_length)
    if backend is not None:
        backend.enable_truncation(max_length, direction=module.tokenizer.truncation_side)
    has_token_types = getattr(module.config, "type_vocab_size", 0) > 1
    return TextTokenizer(backend, prompt, max_length, module.tokenizer.pad_token_id or 0, has_token_types)


class _SharedTransformer(nn.Module):
    """An input module over a model in memory. The library's `Transformer` loads only from a directory."""

    def __init__(self, model: Any, get_tokenizer: Callable[[Role], TextTokenizer]) -> None:
        super().__init__()
        self.model = model
        self._get_tokenizer = get_tokenizer

    def preprocess(self, texts: Sequence[str], task: Role | None = None, **_options: Any) -> Batch:
        tokenizer = self._get_tokenizer(task or "text")
        return tokenizer.collate(tokenizer.tokenize(texts), self.model.device)

    def forward(self, batch: Batch) -> Batch:
        return batch | {"token_embeddings": self.model(**select_model_inputs(batch))[0]}


def select_model_inputs(batch: Batch) -> dict[str, Any]:
    """Return the keyword arguments of a `transformers` model for `batch`."""
    keys = ("input_ids", "inputs_embeds", "attention_mask", "token_type_ids")
    return {key: batch[key] for key in keys if key in batch} | {"return_dict": True}


def _is_transformer(module: Any) -> bool:
    return "transformer_task" in vars(module)


def _validate_complete(model: Any, name: StrPath) -> None:
    """Reject missing weights and a missing tokenizer, which `transformers` silently initializes."""
    transformer, tokenizer = model.transformers_model, model.tokenizer
    load_model(type(transformer), name, transformer.config)  # the library does not report missing weights
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise VocabkitError(f"{name}: has no tokenizer (tokenizer.json or vocab.txt)")
    embedding_count = len(transformer.get_input_embeddings().weight)
    if len(tokenizer) > embedding_count:
        raise VocabkitError(f"{name}: has {len(tokenizer):,} tokens but {embedding_count:,} embeddings")
