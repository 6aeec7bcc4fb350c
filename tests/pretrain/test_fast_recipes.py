"""The options of the fast recipes resume and distribute as the published recipes do."""

import signal
from functools import partial

import pytest
import torch
from safetensors.torch import load_file

from vocabkit.pretrain import load_recipe, pretrain
from vocabkit.pretrain.model import load_initial_model
from vocabkit.settings import apply_overrides
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.training.trainer import Trainer

pytestmark = pytest.mark.slow


def interrupt_and_resume(monkeypatch, step, train):
    """Make `train` fail at `step`, and call it again."""
    original = Trainer.train_step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer,
            "train_step",
            lambda self, batch: original(self, batch) if self.step + 1 < step else 1 / 0,
        )
        train()
    return train()


def test_fast_run_resumes_bit_for_bit(toy, tmp_path, monkeypatch):
    toy.train(tmp_path / "whole", **toy.fast)
    interrupt_and_resume(monkeypatch, 7, lambda: toy.train(tmp_path / "resumed", **toy.fast))
    toy.assert_same_run(tmp_path / "resumed", tmp_path / "whole")


def test_fast_run_matches_across_world_sizes(toy, run_ranks, tmp_path):
    toy.train(tmp_path / "one", **toy.fast)
    command = toy.build_arguments(tmp_path / "many", **toy.fast)
    assert run_ranks(command, 3, failure=("kill", 5), failing_rank=1)[0][1] == -signal.SIGKILL
    exit_codes, log = run_ranks(command, 2)
    assert exit_codes == [0, 0]
    assert "from the checkpoint at step 4" in log
    toy.assert_same_run(tmp_path / "many", tmp_path / "one", tolerance=1e-4)


@pytest.mark.parametrize("engine", ["torch", "deepspeed"])
def test_fp16_lowers_and_restores_loss_scale(toy, tmp_path, monkeypatch, engine):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setattr(torch.amp, "GradScaler", partial(torch.amp.GradScaler, init_scale=2.0**23))
    overrides = toy.fast | {"precision": "fp16", "engine": engine}
    toy.train(tmp_path / "whole", **overrides)
    state = load_file(tmp_path / "whole" / "checkpoints" / "step-000012" / "optimizer.safetensors")
    skipped = 12 - state["adam_steps"].item()
    assert 0 < skipped < 9
    assert state["loss_scale"][0] == 2 ** (23 - skipped)
    interrupt_and_resume(monkeypatch, 9, lambda: toy.train(tmp_path / "resumed", **overrides))
    toy.assert_same_run(tmp_path / "resumed", tmp_path / "whole")


def test_phase_mask_rate_does_not_affect_validation(toy, reference, tmp_path, monkeypatch):
    masked_counts, original = [], Trainer.train_step

    def record_masked_count(trainer, micro_batches):
        masked_counts.append(micro_batches[0].masked_count)
        original(trainer, micro_batches)

    monkeypatch.setattr(Trainer, "train_step", record_masked_count)
    toy.train(tmp_path, dropout=0, steps=2, **{"phases.0.mask_rate": 0.5})
    assert masked_counts == pytest.approx([7 * 13 * 0.5, 7 * 29 * 0.15], rel=0.12)
    assert toy.read_losses(tmp_path)[0] == toy.read_losses(reference)[0]


def test_frequency_bias_applies_only_to_new_head(toy, reference, tmp_path):
    def measure_initial_loss(name, **overrides):
        toy.train(tmp_path / name, steps=2, **overrides)
        return toy.read_rows(tmp_path / name)[0]["validation_mlm_loss"]

    assert (
        measure_initial_loss("prior", frequency_bias=True)
        < toy.read_rows(reference)[0]["validation_mlm_loss"] - 0.4
    )
    trained = {"model": reference / "final"}
    assert measure_initial_loss("kept", frequency_bias=True, **trained) == measure_initial_loss(
        "plain", **trained
    )


def test_scratch_fast_parameter_count_matches_scratch(toy, tmp_path):
    save_vocabulary(Vocabulary((*toy.vocabulary.tokens, *map(str, range(8000)))), tmp_path)
    for suffix in "", "-tiny":
        with torch.device("meta"):
            initial_models = [
                load_initial_model(load_recipe(name + suffix), None, tmp_path)
                for name in ("scratch", "scratch-fast")
            ]
        published, fast = (initial.model.num_parameters() for initial in initial_models)
        assert 0.9 < fast / published <= 1.1


@pytest.mark.parametrize(
    "name", ["continued-fast", "continued-fast-tiny", "scratch-fast", "scratch-fast-tiny"]
)
def test_fast_recipe_trains_and_ends_at_length_512(toy, tmp_path, name):
    small = {f"phases.{number}.batch_size": 2 for number in range(3)} | {"validation_tokens": 0}
    shape = {"size": "tiny", "config": {"hidden_size": 16, "intermediate_size": 32}}
    result = pretrain(
        apply_overrides(load_recipe(name), small | shape), toy.corpus, tmp_path, vocab=toy.vocab, steps=3
    )
    assert result.loss < 4
    assert result.plan.phases[-1].seq_len == 512
