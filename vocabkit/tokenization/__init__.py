"""The `Vocabulary` type, the tokenizer families, and loading, editing and saving a tokenizer.

A *token* is written as its family stores it: `Ġword`, `▁word` or `word`. A *piece* is the same token in one
notation for all families: `word` starts a word, `##itis` continues one, and `in patients with` is a phrase.
"""
