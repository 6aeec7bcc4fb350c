"""`inject`: add morphemes, terms and phrases to a vocabulary, and write it to a directory."""

import gc
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from vocabkit.arguments import resolve_settings
from vocabkit.corpus import Corpus, CorpusInput, input_paths, open_corpus
from vocabkit.corpus.sampling import sample_evenly
from vocabkit.errors import VocabkitError
from vocabkit.io.manifests import read_manifest
from vocabkit.io.outputs import create_output_directory, write_manifest
from vocabkit.io.paths import as_path
from vocabkit.io.tables import write_table
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.morphology.lexicon import Lexicon, load_lexicon
from vocabkit.privacy import SOURCES, build_corpus_allowlist
from vocabkit.progress import log_message
from vocabkit.terminology import Glossary, Terminology, read_terminology
from vocabkit.tokenization.editing import find_unused_slots
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.vocabulary import Vocabulary, load_vocabulary
from vocabkit.vocab.counts import count_words
from vocabkit.vocab.held_out import record_training_documents
from vocabkit.vocab.injection.extension import GLOSSARY_SOURCE, Extension, extend_vocabulary
from vocabkit.vocab.injection.terms import MAX_SAMPLE_WORDS
from vocabkit.vocab.results import AddedToken, InjectResult, RejectedToken
from vocabkit.vocab.settings import InjectSettings
from vocabkit.vocab.sources import VocabularyInput, open_vocabulary

DEFAULT_MORPHEME_BUDGET = 994  # for a vocabulary without unused slots

# The manifest inputs from which each budget is filled.
_BUDGET_INPUTS = {
    "morphemes": ("lexicon",),
    "terms": ("corpus",),
    "glossary_terms": ("glossary",),
    "phrases": ("corpus", "glossary"),
}


def inject(
    vocab: VocabularyInput,
    output: StrPath,
    settings: InjectSettings | Mapping[str, Any] | None = None,
    *,
    corpus: CorpusInput | None = None,
    force: bool = False,
    glossary: Glossary | None = None,
    encoding: str | None = None,
) -> InjectResult:
    """Add medical morphemes, terms and phrases to a vocabulary. Every existing token keeps its id.

    Tokens that an earlier `inject` added from the same inputs count against the budgets, so repeating an
    injection adds nothing.

    Args:
        vocab: A tokenizer or model directory, a `vocab.txt` or `tokenizer.json`, a Hub name, a
            `Vocabulary`, or a loaded tokenizer or model.
        output: The directory to write: the tokenizer files, `added.tsv` and `rejected.tsv`.
        settings: The budgets and options, also as a dict. None uses the defaults.
        corpus: Text on which morphemes are scored, and from which stems, terms and phrases are taken.
        force: Replace an earlier output.
        glossary: The user's terms, as anything that `read_terminology` takes.
        encoding: The encoding of the input text files. None detects it.

    Returns:
        The size of the new vocabulary, and the added and rejected tokens.

    Raises:
        VocabkitError: A setting is invalid or lacks its input, an input cannot be read, or `output` exists
            and `force` is false.
    """
    settings = resolve_settings(settings, InjectSettings)
    encoding = normalize_encoding(encoding)
    if isinstance(corpus, str | list | tuple) and not corpus:
        corpus = None
    if isinstance(glossary, str | list | tuple) and not glossary:
        glossary = None
    if settings.terms and corpus is None:
        raise VocabkitError("--terms selects words from a corpus; pass one with --corpus")
    if settings.phrases and corpus is None and glossary is None:
        raise VocabkitError("--phrases needs a corpus or a glossary; pass one with --corpus or --glossary")
    terminology = read_terminology(glossary, encoding=encoding) if glossary is not None else None
    paths = [input_paths(corpus), settings.affixes, terminology.files if terminology else None]

    with (
        open_vocabulary(vocab, "vocab") as source,
        create_output_directory(output, force=force, input_paths=[source.origin, paths]) as directory,
        _disable_gc(),
    ):
        base = load_vocabulary(source.path, encoding=encoding)
        lexicon = load_lexicon(settings.affixes, encoding=encoding)
        with nullcontext() if corpus is None else open_corpus(corpus, encoding=encoding) as opened_corpus:
            inputs = {
                "vocabulary": base.fingerprint,
                "lexicon": lexicon.fingerprint,
                "corpus": opened_corpus.fingerprint if opened_corpus else None,
            }
            if terminology:
                inputs["glossary"] = terminology.fingerprint
            previous_usage = _read_previous_usage(source.origin, base, inputs)
            if settings.morphemes is None:
                default_budget = len(find_unused_slots(base)) or DEFAULT_MORPHEME_BUDGET
                settings = replace(settings, morphemes=previous_usage["morphemes"] or default_budget)
            budgets = {
                name: max(getattr(settings, name) - previous_usage[name], 0) for name in _BUDGET_INPUTS
            }
            remaining_settings = replace(settings, **budgets)
            extension = _extend_from_inputs(base, lexicon, opened_corpus, terminology, remaining_settings)
            inputs |= record_training_documents(directory, opened_corpus, base=source.origin)

        usage = _count_budget_usage(extension.added)
        for name in ("terms", "phrases"):
            if corpus is not None and usage[name] < budgets[name]:
                log_message(
                    f"only {usage[name]:,} new {name} are shared by {settings.min_documents} {SOURCES}"
                )
        vocabulary = extension.vocabulary
        save_vocabulary(vocabulary, directory)
        added_rows, rejected_rows = map(astuple, extension.added), map(astuple, extension.rejected)
        write_table(directory / "added.tsv", added_rows, AddedToken.__struct_fields__)
        write_table(directory / "rejected.tsv", rejected_rows, RejectedToken.__struct_fields__)
        totals = {name: previous_usage[name] + usage[name] for name in _BUDGET_INPUTS}
        stored_settings = msgspec.to_builtins(settings) | {"segmenter": vocabulary.segmenter}
        results = {"fingerprint": vocabulary.fingerprint, **totals}
        write_manifest(directory, "vocabulary", stored_settings, inputs, results)

    appended_count = len(vocabulary) - len(base)
    return InjectResult(
        output=Path(output),
        segmenter=vocabulary.segmenter,
        size=len(vocabulary),
        slots_filled=len(extension.added) - appended_count,
        appended=appended_count,
        added=extension.added,
        rejected=extension.rejected,
    )


def _extend_from_inputs(
    base: Vocabulary,
    lexicon: Lexicon,
    corpus: Corpus | None,
    terminology: Terminology | None,
    settings: InjectSettings,
) -> Extension:
    terms = terminology.terms() if terminology else ()
    if corpus is None:
        return extend_vocabulary(base, lexicon, None, settings, glossary=terms)
    counts = count_words(corpus, base.normalizer)
    allowlist = build_corpus_allowlist(corpus, counts.running_words, min_sources=settings.min_documents)
    documents = sample_evenly(corpus.documents(), MAX_SAMPLE_WORDS, counts.running_words)
    return extend_vocabulary(
        base, lexicon, counts, settings, glossary=terms, documents=documents, allowlist=allowlist
    )


@contextmanager
def _disable_gc() -> Iterator[None]:
    """Selection creates millions of acyclic tuples, and scanning them would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _count_budget_usage(added: Sequence[AddedToken]) -> Counter[str]:
    """Count the tokens of each budget. An intermediate BPE merge counts with the token that follows it."""
    usage: Counter[str] = Counter()
    budget_name = "morphemes"
    for token in sorted(added, key=lambda token: -token.id):
        if token.origin == "term":
            budget_name = "glossary_terms" if token.source == GLOSSARY_SOURCE else "terms"
        elif token.origin == "phrase":
            budget_name = "phrases"
        elif token.origin != "step":
            budget_name = "morphemes"
        usage[budget_name] += 1
    return usage


def _read_previous_usage(vocab: StrPath, base: Vocabulary, inputs: Mapping[str, str | None]) -> Counter[str]:
    """Return how much of each budget an earlier `inject` with the same inputs has used in `base`."""
    path = as_path(vocab)
    with suppress(VocabkitError, msgspec.ValidationError):
        manifest = read_manifest(path.parent if path.is_file() else path, "vocabulary")
        totals = msgspec.convert(manifest.results, dict[str, int | str])
        if totals.get("fingerprint") == base.fingerprint:
            usage: Counter[str] = Counter()
            for name, input_names in _BUDGET_INPUTS.items():
                if all(manifest.inputs.get(key) == inputs.get(key) for key in input_names):
                    usage[name] = msgspec.convert(totals.get(name, 0), int)
            return usage
    return Counter()
