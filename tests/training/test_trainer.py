import json
from types import SimpleNamespace

import pytest
import torch

from vocabkit.errors import VocabkitError
from vocabkit.models.device import DeviceConfig
from vocabkit.training import checkpoints
from vocabkit.training.checkpoints import CheckpointManager, FileStore
from vocabkit.training.engine import OptimizerGroup, TorchEngine
from vocabkit.training.metrics import JsonLinesLogger, read_metrics
from vocabkit.training.optimizers import create_adamw
from vocabkit.training.schedules import LinearSchedule
from vocabkit.training.trainer import Trainer

STEP_COUNT = 6
BATCHES = torch.randn(STEP_COUNT, 8, 4, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def restore_rng():
    with torch.random.fork_rng([]):
        yield


def create_trainer(directory, *, dropout=0.5, precision="fp32", **options):
    torch.manual_seed(1)
    model = torch.nn.Sequential(torch.nn.Dropout(dropout), torch.nn.Linear(4, 1))
    optimizer = create_adamw(model.parameters(), weight_decay=0.01)
    group = OptimizerGroup(optimizer, LinearSchedule(0.1, STEP_COUNT, warmup_steps=2), max_grad_norm=1.0)
    engine = TorchEngine([group], DeviceConfig(torch.device("cpu"), precision))
    manager = CheckpointManager(FileStore(directory / "checkpoint.pt"), interval_seconds=0)
    return Trainer(lambda batch: model(batch).square().sum() / 8, engine, manager, **options)


def run_trainer(trainer, *, stop_step=None, batches=BATCHES, micro_batch_count=1):
    """Return the loss of each step that this call takes."""
    losses = []
    remaining = [batch.chunk(micro_batch_count) for batch in batches[trainer.resume() :]]
    for step in trainer.train(remaining, len(batches)):
        losses.append(trainer.log_loss())
        if step == stop_step:
            break
    return losses


def get_weights(trainer):
    return torch.cat([parameter.detach().flatten() for parameter in trainer.engine.parameters])


def test_train_matches_plain_torch_loop(tmp_path):
    trainer = create_trainer(tmp_path, dropout=0.0)
    losses = run_trainer(trainer)

    reference = create_trainer(tmp_path, dropout=0.0)
    optimizer = reference.engine.groups[0].optimizer
    expected = []
    for batch, factor in zip(BATCHES, [0.5, 1.0, 1.0, 0.75, 0.5, 0.25], strict=True):
        loss = reference.compute_loss(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(reference.engine.parameters, 1.0)
        for group in optimizer.param_groups:
            group["lr"] = 0.1 * factor
        optimizer.step()
        optimizer.zero_grad()
        expected.append(loss.item())
    assert losses == pytest.approx(expected)
    torch.testing.assert_close(get_weights(trainer), get_weights(reference))


def test_gradient_accumulation_matches_whole_batch(tmp_path):
    whole = create_trainer(tmp_path / "whole", dropout=0.0)
    accumulated = create_trainer(tmp_path / "accumulated", dropout=0.0)
    assert run_trainer(accumulated, micro_batch_count=4) == pytest.approx(run_trainer(whole), rel=1e-5)
    torch.testing.assert_close(get_weights(accumulated), get_weights(whole))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_resume_is_bit_identical(tmp_path, precision):
    uninterrupted = create_trainer(tmp_path / "uninterrupted", precision=precision)
    expected = run_trainer(uninterrupted)
    run_trainer(create_trainer(tmp_path, precision=precision), stop_step=4)
    resumed = create_trainer(tmp_path, precision=precision)
    assert run_trainer(resumed) == expected[3:]  # the loop was left before step 4 was saved
    assert torch.equal(get_weights(resumed), get_weights(uninterrupted))
    assert resumed.engine.scaler.state_dict() == uninterrupted.engine.scaler.state_dict()


def test_checkpoint_holds_extra_state_after_loop_body(tmp_path):
    counter = torch.nn.BatchNorm1d(1)
    trainer = create_trainer(tmp_path, extra_state={"counter": counter})
    for _ in trainer.train([[batch] for batch in BATCHES], STEP_COUNT):
        counter.num_batches_tracked += 1
    restored = torch.nn.BatchNorm1d(1)
    assert create_trainer(tmp_path, extra_state={"counter": restored}).resume() == STEP_COUNT
    assert restored.num_batches_tracked == STEP_COUNT


@pytest.mark.parametrize("defect", ["truncated", "other state"])
def test_resume_skips_unusable_checkpoint(tmp_path, capsys, defect):
    run_trainer(create_trainer(tmp_path))
    path = tmp_path / "checkpoint.pt"
    if defect == "truncated":
        path.write_bytes(path.read_bytes()[:100])
    extra_state = {"new": torch.nn.Identity()} if defect == "other state" else None
    assert create_trainer(tmp_path, extra_state=extra_state).resume() == 0
    assert str(path) in capsys.readouterr().err


def test_file_store_migrates_version_1(tmp_path):
    path = tmp_path / "checkpoint.pt"
    torch.save({"format_version": 1, "completed": 3}, path)
    store = FileStore(path, lambda old: {"format_version": 2, "step": old["completed"], "parts": {}})
    assert store.read_latest(set()).step == 3


def test_non_finite_loss_raises_and_keeps_last_checkpoint(tmp_path):
    batches = BATCHES.clone()
    batches[2] = torch.nan
    with pytest.raises(VocabkitError, match=r"step 3.*checkpoint\.pt.*learning_rate"):
        run_trainer(create_trainer(tmp_path), batches=batches)
    assert create_trainer(tmp_path).resume() == 2


def test_non_finite_weights_are_not_saved(tmp_path):
    trainer = create_trainer(tmp_path)
    trainer.engine.parameters[0].data[0, 0] = torch.inf
    with pytest.raises(VocabkitError, match="weights"):
        trainer.save_checkpoint()
    assert not (tmp_path / "checkpoint.pt").exists()


def test_constant_loss_leaves_weights_unchanged(tmp_path):
    trainer = create_trainer(tmp_path, precision="fp16")
    initial = get_weights(trainer)
    trainer.compute_loss = lambda batch: torch.tensor(2.0)
    assert run_trainer(trainer) == [2.0] * STEP_COUNT
    assert torch.equal(get_weights(trainer), initial)


def test_log_loss_averages_steps_since_last_call(tmp_path):
    logger = JsonLinesLogger(tmp_path / "metrics.jsonl")
    trainer = create_trainer(tmp_path, metric_loggers=[logger])
    trainer.compute_loss = torch.tensor
    for step in trainer.train([[[1.0, 0.5]], [[3.0, 0.5]], [[5.0, 0.0]], [[7.0, 0.0]]], 4):
        if step % 2 == 0:
            trainer.log_loss()
    assert [(row["step"], row["loss"]) for row in read_metrics(tmp_path)] == [(2, 2.5), (4, 6.0)]


def test_read_metrics_skips_truncated_line(tmp_path):
    (tmp_path / "metrics.jsonl").write_text(json.dumps({"step": 1}) + '\n{"step": 2, "lo')
    assert list(read_metrics(tmp_path)) == [{"step": 1}]


def test_slow_save_extends_checkpoint_interval(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(checkpoints, "time", SimpleNamespace(monotonic=lambda: clock.seconds))

    def write_slowly(checkpoint):
        clock.seconds += 2

    manager = CheckpointManager(SimpleNamespace(write=write_slowly), interval_seconds=10)
    saved_steps = []
    for step in range(1, 61):
        clock.seconds += 1
        if manager.should_save(step):
            manager.save(step, {})
            saved_steps.append(step)
    assert saved_steps == [10, 50]


def test_linear_schedule_holds_peak_then_decays_to_final_ratio():
    schedule = LinearSchedule(2.0, total_steps=5, warmup_steps=1, decay_ratio=0.5, final_ratio=0.5)
    assert [schedule(index) for index in range(5)] == [2.0, 2.0, 2.0, 2.0, 1.5]
