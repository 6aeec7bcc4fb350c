"""The tasks. To add one, subclass `Task`, and add the class to `_TASK_CLASSES`."""

from vocabkit.errors import VocabkitError
from vocabkit.finetune.tasks.base import Task
from vocabkit.finetune.tasks.classification import ClassifyTask, MultilabelTask
from vocabkit.finetune.tasks.mediqa import NliTask, QaTask, RqeTask
from vocabkit.finetune.tasks.ner import NerTask
from vocabkit.finetune.tasks.similarity import SimilarityTask

_TASK_CLASSES = (ClassifyTask, MultilabelTask, SimilarityTask, NerTask, NliTask, RqeTask, QaTask)
TASKS: dict[str, Task] = {task_class.name: task_class() for task_class in _TASK_CLASSES}


def get_task(name: str) -> Task:
    """Return the task `name`, or raise a `VocabkitError` that lists the choices."""
    if not isinstance(name, str):
        raise VocabkitError(f"task must be one of {', '.join(TASKS)}, not {type(name).__name__}")
    if name not in TASKS:
        raise VocabkitError(f"unknown task '{name}'; choose from {', '.join(TASKS)}")
    return TASKS[name]
