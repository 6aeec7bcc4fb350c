"""A small glossary, indexed with a toy model. Its vectors are random, so words and context decide."""

import pytest

from vocabkit.linking import Linker, index

GLOSSARY = """id,name,synonyms
T:1,Hypertension,High blood pressure
T:2,Breast cancer,
T:3,Ovarian cancer,
T:4,Marsh fever,
T:5,Acute lymphoblastic leukemia,ALL
T:6,Multiple sclerosis,
T:7,Mitral stenosis,
T:8,Kidney disease,
T:9,Edema,Swelling
T:10,Gout,
T:11,Pendle syndrome,PDX
T:12,Pigment dispersion,PDX
T:13,"Anemia, sickle cell",
T:14,Increased blood sodium,
T:15,Swelling,
T:16,Diabetes mellitus type 1,
T:17,Asthma,
"""


@pytest.fixture(scope="session")
def glossary(tmp_path_factory):
    path = tmp_path_factory.mktemp("linking") / "glossary.csv"
    path.write_text(GLOSSARY)
    return path


@pytest.fixture(scope="session")
def model(toy_model):
    return toy_model("bert", "masked_lm")


@pytest.fixture(scope="session")
def index_directory(model, glossary):
    index(model, glossary, glossary.with_name("index"), precision="fp32")
    return glossary.with_name("index")


@pytest.fixture(scope="session")
def linker(index_directory):
    return Linker.load(index_directory)
