"""`adapt` adds tokens to a pretrained model. `evaluate` and `probe` compare models without training."""

from vocabkit.adaptation import adapt
from vocabkit.adaptation.results import AdaptResult
from vocabkit.adaptation.settings import AdaptSettings
from vocabkit.evaluation.api import evaluate, probe
from vocabkit.evaluation.results import EvaluateResult, ProbeResult
from vocabkit.evaluation.settings import EvaluateSettings, ProbeSettings

__all__ = [
    "AdaptResult",
    "AdaptSettings",
    "EvaluateResult",
    "EvaluateSettings",
    "ProbeResult",
    "ProbeSettings",
    "adapt",
    "evaluate",
    "probe",
]
