"""Tests that need a GPU. scripts/gpu_check.sh selects them by the words in their names."""

import pytest
import torch

from vocabkit.training.trainer import Trainer

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


@pytest.fixture(autouse=True)
def device(monkeypatch):
    monkeypatch.setenv("VOCABKIT_DEVICE", "cuda")


@pytest.mark.parametrize("kind", ["published", "fast", "deepspeed"])
def test_compiled_bf16_step_never_synchronizes(toy, tmp_path, monkeypatch, kind):
    if not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("needs a GPU with bf16")
    overrides = {"published": {}, "fast": toy.fast, "deepspeed": {"engine": "deepspeed"}}[kind]
    train_step = Trainer.train_step

    def run_step_without_sync(trainer, micro_batches):
        step = trainer.step + 1
        is_compiling = step == trainer.engine.schedule.get_phase(step).first_step
        torch.cuda.set_sync_debug_mode("default" if is_compiling else "error")
        try:
            return train_step(trainer, micro_batches)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "train_step", run_step_without_sync)
    plan = toy.train(tmp_path, steps=60, **overrides).plan
    assert (plan.device, plan.precision) == ("cuda", "bf16")
    assert toy.read_losses(tmp_path)[-1] < toy.read_losses(tmp_path)[0]


@pytest.mark.parametrize("stage", [0, 1, 2])
def test_deepspeed_matches_torch_engine(toy, tmp_path, stage):
    exact = {"dropout": 0, "precision": "fp32", "compile": False}
    toy.train(tmp_path / "torch", **exact)
    toy.train(tmp_path / "deepspeed", engine="deepspeed", zero_stage=stage, **exact)
    toy.assert_same_run(tmp_path / "deepspeed", tmp_path / "torch", tolerance=1e-4)


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
def test_reduced_precision_approximates_fp32(toy, tmp_path, precision):
    if precision == "tf32" and torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("needs a GPU with TF32")
    for name in "fp32", precision:
        toy.train(tmp_path / name, dropout=0, compile=False, precision=name)
    assert toy.read_losses(tmp_path / precision) == pytest.approx(toy.read_losses(tmp_path / "fp32"), abs=0.1)


def test_two_ranks_need_two_gpus(toy, run_ranks, tmp_path):
    exit_codes, log = run_ranks(toy.build_arguments(tmp_path, compile=False), 2)
    if torch.cuda.device_count() > 1:
        assert exit_codes == [0, 0]
    else:
        assert exit_codes == [1, 1]
        assert "ranks 0 and 1" in log


def test_killed_run_resumes_bit_for_bit(toy, run_ranks, tmp_path):
    uninterrupted, killed = (toy.build_arguments(tmp_path / name, deterministic=True) for name in "ab")
    assert run_ranks(uninterrupted)[0] == [0]
    run_ranks(killed, failure=("kill", 7))
    assert run_ranks(killed)[0] == [0]
    toy.assert_same_run(tmp_path / "b", tmp_path / "a")
