"""Articles in, sentences out: `split` creates a corpus, and `open_corpus` reads one."""

from vocabkit.corpus.api import open_corpus, split
from vocabkit.corpus.inputs import CorpusInput, input_paths
from vocabkit.corpus.results import Corpus, SplitResult
from vocabkit.corpus.settings import SplitSettings

__all__ = ["Corpus", "CorpusInput", "SplitResult", "SplitSettings", "input_paths", "open_corpus", "split"]
