import pytest

from vocabkit.resources import RESOURCES

SMALL_STUDY = """
title = "<script>alert(1)</script> & 100%"
corpus = "{sample}/articles"
other_corpora.general = "{sample}/general.txt"
split.splitter = "fast"
seeds = [1, 2]
steps = 4
probe.words = 100
finetune.epochs = 1
pretrain.batch_size = 2
pretrain.config = {{ num_hidden_layers = 1, hidden_size = 16, intermediate_size = 16 }}

[tasks]
rqe.data = "{sample}/mediqa"

[arms.plain]
build.size = 1000
corpora.general = 1
recipe = "scratch-tiny"
keep = [500, 5000]

[arms.medical]
after = "plain"
inject = {{ morphemes = 20, terms = 20, segmenter = "unigram", affixes = ["affixes.txt"] }}
adapt.init = "subpiece"
"""


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "small.toml"
    path.write_text(SMALL_STUDY.format(sample=RESOURCES / "sample"))
    path.with_name("affixes.txt").write_text("nephr/o\tkidney\n-itis\tinflammation\n")
    return path
