from pathlib import Path

import msgspec
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from vocabkit import VocabkitError
from vocabkit.pretrain import Phase, Recipe, load_recipe
from vocabkit.pretrain.schedule import make_schedule
from vocabkit.settings import apply_overrides, get_non_default_settings


@pytest.mark.parametrize(("name", "rate"), [("continued", 2e-5), ("scratch", 1e-4)])
def test_published_recipes_match_paper(name, rate):
    recipe = load_recipe(name)
    assert [(phase.steps, phase.seq_len) for phase in recipe.phases] == [(90_000, 128), (10_000, 512)]
    assert (recipe.learning_rate, recipe.warmup_steps, recipe.mask_rate) == (rate, 10_000, 0.15)
    assert recipe.keep_models == (10_000, 90_000, 100_000)


@pytest.mark.parametrize("name", ["continued", "scratch", "continued-tiny", "scratch-tiny"])
def test_steps_scale_schedule_proportionally(name):
    schedule = make_schedule(load_recipe(name), 500, 2, 4096)
    layout = [(p.last_step, p.batch_size, p.micro_batch_size, p.accumulation) for p in schedule.phases]
    assert layout == [(450, 32, 16, 1), (500, 32, 8, 2)]
    assert (schedule.warmup_steps, list(schedule.export_steps.values())) == (50, [50, 450, 500])
    assert schedule.count_tokens_until(460) == 32 * (450 * 128 + 10 * 512)


def test_example_recipe_is_valid():
    recipe = load_recipe(Path(__file__).parents[2] / "examples" / "mixed-recipe.toml")
    assert [phase.new_tokens_only for phase in recipe.phases] == [True, False, False]


def test_recipe_round_trips_through_json(tmp_path):
    recipe = apply_overrides(
        load_recipe("large-batch"), {"corpus_weights": "3,1", "config.hidden_act": "relu"}
    )
    (tmp_path / "recipe.json").write_bytes(msgspec.json.encode(recipe))
    assert load_recipe(tmp_path / "recipe.json") == recipe


def test_learning_rate_warms_up_and_decays_without_zero():
    recipe = Recipe(phases=(Phase(steps=6, seq_len=8),), learning_rate=1, warmup_steps=2)
    rates = map(make_schedule(recipe, None, 1, 8).get_learning_rate, range(1, 7))
    assert list(rates) == [0.5, 1, 1, 0.75, 0.5, 0.25]


def test_learning_rate_is_constant_before_decay():
    recipe = Recipe(phases=(Phase(steps=10, seq_len=8),), learning_rate=1, warmup_steps=2, decay_share=0.5)
    rates = map(make_schedule(recipe, None, 1, 8).get_learning_rate, range(1, 11))
    assert list(rates) == [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25]


@given(st.lists(st.integers(1, 9999), min_size=1, max_size=5), st.integers(1, 300))
def test_every_phase_gets_a_step_and_a_metrics_row(lengths, steps):
    assume(steps >= len(lengths))
    recipe = Recipe(phases=tuple(Phase(steps=length, seq_len=8) for length in lengths), keep_models=(1,))
    schedule = make_schedule(recipe, steps, 1, 8)
    assert sum(phase.steps for phase in schedule.phases) == steps
    logged = list(filter(schedule.should_log, range(1, steps + 1)))
    assert len(logged) >= min(10, steps)
    assert {schedule.get_phase(step) for step in logged} == set(schedule.phases)
    assert 1 <= schedule.export_steps[1] <= steps


@given(st.integers(1, 200), st.integers(1, 16), st.integers(1, 5000))
def test_batch_layout_has_no_empty_micro_batch(batch, ranks, micro_tokens):
    assume(batch >= ranks)
    for phase in make_schedule(Recipe(batch_size=batch), None, ranks, micro_tokens).phases:
        assert ranks * phase.accumulation <= batch <= ranks * phase.accumulation * phase.micro_batch_size


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"zero_stage": 3}, "zero_stage.*3"),
        ({"engine": "torch", "zero_stage": 1}, "zero_stage.*engine"),
        ({"phases.0.steps": 5}, "keep_models.*100,000"),
        ({"optimizer": "muon", "zero_stage": 2}, "muon.*zero_stage=0"),
        ({"mask_rate": 15}, "mask_rate"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"corpus_weights": [1, 0]}, "corpus_weights"),
        ({"phases": []}, "phases"),
    ],
)
def test_recipe_rejects_invalid_settings(overrides, message):
    with pytest.raises(VocabkitError, match=message):
        apply_overrides(load_recipe("scratch"), overrides)


@pytest.mark.parametrize(
    ("steps", "ranks", "message"), [(1, 1, "--steps 1"), (None, 33, "batch_size 32.*33")]
)
def test_make_schedule_rejects_too_few_steps_or_rows(steps, ranks, message):
    with pytest.raises(VocabkitError, match=message):
        make_schedule(Recipe(), steps, ranks, 4096)


def test_runtime_settings_are_excluded_from_fingerprint():
    assert set(Recipe.__struct_fields__) > Recipe.EXCLUDED_FROM_FINGERPRINT
    assert get_non_default_settings(Recipe(checkpoint_every=3, precision="bf16", seed=42)) == {}
    assert get_non_default_settings(Recipe(seed=1)) == {"seed": 1}
