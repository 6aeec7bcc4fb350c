"""Settings as dicts, and loaded models and tokenizers as arguments."""

import os
from pathlib import Path

import pytest

from vocabkit.arguments import describe_model, is_loaded_object, open_model, open_models, resolve_settings
from vocabkit.errors import VocabkitError
from vocabkit.pretrain.settings import Recipe, load_recipe
from vocabkit.settings import to_builtins
from vocabkit.tokenization.vocabulary import load_vocabulary


def test_dict_with_dotted_keys_resolves_to_settings():
    recipe = load_recipe("scratch")
    values = {"phases.0.steps": 7_000_000} | to_builtins(recipe)
    assert resolve_settings(to_builtins(recipe), Recipe) == resolve_settings(recipe, Recipe) == recipe
    assert resolve_settings(values, Recipe).phases[0].steps == 7_000_000
    assert values["phases"][0]["steps"] == recipe.phases[0].steps


@pytest.mark.parametrize("value", [3, "scratch", {"sead": 1}, {"seed": object()}, {1: 2}])
def test_invalid_settings_name_the_parameter(value):
    with pytest.raises(VocabkitError, match=r"^recipe: "):
        resolve_settings(value, Recipe, "recipe")


@pytest.mark.parametrize("value", [None, "org/name", Path("runs/model")])
def test_paths_and_names_pass_through(value):
    with open_model(value, "model") as path:
        assert path == value
    assert not is_loaded_object(value)


@pytest.mark.parametrize("value", [3, {"a": 1}, b"model", [None], None])
def test_wrong_model_type_names_the_parameter(value):
    with pytest.raises(VocabkitError, match=r"^models: .*PreTrainedModel"), open_models(value, "models"):
        pass


def test_loaded_objects_are_saved_temporarily_and_not_modified(toy_model):
    from sentence_transformers import SentenceTransformer
    from transformers import AutoModel, AutoTokenizer

    source = toy_model()
    model, tokenizer = AutoModel.from_pretrained(source), AutoTokenizer.from_pretrained(source)
    config = model.config.to_dict()
    sentence_model = SentenceTransformer(str(source))
    values = [model, (model, tokenizer), sentence_model, tokenizer, tokenizer.backend_tokenizer]
    with open_models(values, "models") as paths:
        assert len(set(map(str, paths))) == len(values)
        assert str(paths[0]) == describe_model(model)
        assert source.name in str(paths[2])
        assert {load_vocabulary(path).fingerprint for path in paths} == {load_vocabulary(source).fingerprint}
    assert not any(map(os.path.exists, paths))
    assert model.config.to_dict() == config


def test_model_without_a_source_needs_a_tokenizer(toy_model):
    from transformers import AutoConfig, AutoModel

    config = AutoConfig.from_pretrained(toy_model())
    config.name_or_path = ""
    with (
        pytest.raises(VocabkitError, match=r"^model: .*\(model, tokenizer\)"),
        open_model(AutoModel.from_config(config), "model"),
    ):
        pass
