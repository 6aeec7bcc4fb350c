"""Compare vocabularies over tasks and seeds, with significance tests. See docs/study.md."""

from vocabkit.study.api import plan_study, study
from vocabkit.study.results import StudyPlan, StudyResult
from vocabkit.study.settings import Arm, Study, load_study

__all__ = ["Arm", "Study", "StudyPlan", "StudyResult", "load_study", "plan_study", "study"]
