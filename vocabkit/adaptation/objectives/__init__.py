"""The training losses. To add one, subclass `Objective` and list it in `create_objectives`."""

from collections.abc import Sequence
from typing import Any

from vocabkit.adaptation.context import AdaptationContext
from vocabkit.adaptation.data.corpus import Window
from vocabkit.adaptation.objectives.base import Objective
from vocabkit.adaptation.objectives.contrasts import DrugClasses, Opposites
from vocabkit.adaptation.objectives.distillation import Distillation
from vocabkit.adaptation.objectives.glosses import Abbreviations, Glosses
from vocabkit.adaptation.objectives.synonyms import Synonyms


def create_objectives(context: AdaptationContext, windows: Sequence[Window]) -> list[Objective[Any]]:
    """Instantiate the objectives that the recipe enables, unless there is no weight to train."""
    recipe = context.recipe
    if not context.new_tokens.ids and not recipe.trains_layers:
        return []
    # Do not reorder: a checkpoint stores the state of each enabled objective under its index.
    is_enabled: dict[type[Objective[Any]], bool] = {
        Distillation: True,
        Glosses: recipe.init == "meaning",
        Abbreviations: recipe.trains_only_vectors,
        Opposites: recipe.trains_only_vectors,
        DrugClasses: recipe.trains_only_vectors,
        Synonyms: recipe.has_glossary,
    }
    return [objective(context, windows) for objective in is_enabled if is_enabled[objective]]
