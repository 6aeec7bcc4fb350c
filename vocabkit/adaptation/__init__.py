"""`adapt`: add tokens to a model, and train their embeddings."""

from vocabkit.adaptation.api import adapt

__all__ = ["adapt"]
