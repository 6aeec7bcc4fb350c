"""The training data of `adapt`: corpus samples, glossaries, abbreviations and synthetic text."""
