"""Fine-tuning and scoring on your own labels, ratings and entities, and on MEDIQA 2019."""

from vocabkit.finetune.api import finetune, predict
from vocabkit.finetune.metrics.scoring import compare, score
from vocabkit.finetune.results import Comparison, FinetuneResult, PredictResult, Scores
from vocabkit.finetune.settings import FinetuneSettings

__all__ = [
    "Comparison",
    "FinetuneResult",
    "FinetuneSettings",
    "PredictResult",
    "Scores",
    "compare",
    "finetune",
    "predict",
    "score",
]
