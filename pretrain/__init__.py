"""Masked-LM pretraining of a stock encoder: see docs/pretraining.md."""

from vocabkit.pretrain.api import pretrain
from vocabkit.pretrain.results import PretrainResult
from vocabkit.pretrain.settings import Phase, Recipe, load_recipe

__all__ = ["Phase", "PretrainResult", "Recipe", "load_recipe", "pretrain"]
