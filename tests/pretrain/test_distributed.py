"""Any engine, launcher and number of ranks gives the same run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from vocabkit import VocabkitError
from vocabkit.pretrain.distributed import validate_distinct_gpus
from vocabkit.pretrain.settings import merge_deepspeed_config
from vocabkit.training.distributed import DistributedContext

EXAMPLES = Path(__file__).parents[2] / "examples"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


@pytest.mark.parametrize("stage", [0, 1, 2])
@pytest.mark.slow
def test_two_ranks_match_one_process(toy, run_ranks, reference, tmp_path, stage):
    assert run_ranks(toy.build_arguments(tmp_path, dropout=0, zero_stage=stage), 2)[0] == [0, 0]
    toy.assert_same_run(tmp_path, reference, tolerance=1e-5)


@pytest.mark.slow
def test_resume_across_engines_and_world_sizes(toy, run_ranks, reference, tmp_path):
    for ranks, stage, kill_step, resume_step in (2, 2, 3, None), (1, 0, 5, 2), (3, 1, 9, 4), (1, 2, 11, 8):
        command = toy.build_arguments(tmp_path, dropout=0, zero_stage=stage)
        _, log = run_ranks(command, ranks, failure=("kill", kill_step))
        assert resume_step is None or f"from the checkpoint at step {resume_step}" in log
    toy.train(tmp_path, dropout=0)
    toy.assert_same_run(tmp_path, reference, tolerance=1e-5)


@pytest.mark.slow
def test_deepspeed_runs_twice_in_one_process(toy, reference, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    environment = dict(os.environ)
    for stage in 1, 2:
        assert "DeepSpeed" in toy.train(tmp_path / str(stage), dropout=0, zero_stage=stage).plan.engine
        toy.assert_same_run(tmp_path / str(stage), reference, tolerance=1e-5)
    assert dict(os.environ) == environment


@pytest.mark.slow
@pytest.mark.parametrize("slow_rank", [0, 1])
def test_two_ranks_run_twice_in_same_processes(toy, run_ranks, reference, tmp_path, slow_rank):
    """The other rank reaches the second rendezvous first, and must not read the first one's addresses."""
    first, second = (
        toy.build_arguments(tmp_path / str(stage), dropout=0, zero_stage=stage, timeout_seconds=30)
        for stage in (1, 2)
    )
    exit_codes, log = run_ranks(first, 2, ("slow_start", 1), slow_rank, next_commands=[second])
    assert exit_codes == [0, 0], log
    toy.assert_same_run(tmp_path / "2", reference, tolerance=1e-5)


@pytest.mark.slow
def test_deepspeed_disables_op_probe_and_throughput_timer(toy, tmp_path, monkeypatch, capsys):
    import deepspeed

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.delitem(vars(deepspeed.ops), "__compatible_ops__", raising=False)
    monkeypatch.setattr(deepspeed.ops, "_probe_compatible_ops", lambda: print("nvcc is missing") or {})
    timers, start = [], deepspeed.utils.timer.ThroughputTimer.start
    monkeypatch.setattr(
        deepspeed.utils.timer.ThroughputTimer, "start", lambda t: timers.append(t) or start(t)
    )
    toy.train(tmp_path, steps=2, engine="deepspeed")
    assert "nvcc" not in "".join(capsys.readouterr())
    assert timers and not any(timer.config.enabled for timer in timers)


def test_deepspeed_rejects_other_accelerator(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("DS_ACCELERATOR", "xpu")
    with pytest.raises(VocabkitError, match=r"DS_ACCELERATOR.*xpu.*cpu"):
        toy.train(tmp_path, engine="deepspeed")


def test_validate_distinct_gpus_names_colliding_ranks(monkeypatch):
    def validate_on_all_ranks(gpus):
        """Collect every rank's contribution, then run rank 0 on their sum."""
        parts = []
        monkeypatch.setattr(DistributedContext, "all_reduce", lambda _, values: parts.append(values) or [])
        ranks = [DistributedContext(rank, len(gpus)) for rank in range(len(gpus))]
        for rank, gpu in zip(ranks, gpus, strict=True):
            validate_distinct_gpus(rank, gpu)
        monkeypatch.setattr(
            DistributedContext, "all_reduce", lambda *_: list(map(sum, zip(*parts, strict=True)))
        )
        validate_distinct_gpus(ranks[0], gpus[0])

    validate_on_all_ranks(["node0 a", "node0 b", "node1 a"])
    with pytest.raises(VocabkitError, match=r"ranks 0 and 2"):
        validate_on_all_ranks(["node0 a", "node0 b", "node0 a", "node0 b"])


@pytest.mark.slow
def test_heartbeat_outlasts_timeout(toy, run_ranks, tmp_path):
    command = toy.build_arguments(tmp_path, "--steps", 2, timeout_seconds=6)
    assert run_ranks(command, 2, failure=("slow_tokenization", 8))[0] == [0, 0]


@pytest.mark.slow
def test_main_process_error_reaches_every_rank(toy, run_ranks, reference):
    exit_codes, log = run_ranks(toy.build_arguments(reference, dropout=0, seed=1), 2)
    assert exit_codes == [1, 1]
    assert len(re.findall(r"seed\D+42\D+1", log)) == 2


@pytest.mark.slow
def test_ranks_read_srun_variables(toy, run_ranks, reference, tmp_path):
    names = ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS")
    exit_codes, log = run_ranks(toy.build_arguments(tmp_path, dropout=0), 2, names=names)
    assert exit_codes == [0, 0]
    assert log.count("final model") == 1
    toy.assert_same_run(tmp_path, reference, tolerance=1e-5)


def test_slurm_script_sets_rendezvous_and_drops_force_on_requeue(tmp_path):
    stubs = {"scontrol": "printf 'node3\\nnode4\\n'", "srun": 'echo "$MASTER_ADDR:$MASTER_PORT $*"'}
    for name, body in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    job = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "SLURM_JOB_NODELIST": "node[3-4]",
        "SLURM_JOB_ID": "10007",
        "SLURM_CPUS_PER_TASK": "4",
    }
    command = ["bash", EXAMPLES / "pretrain.sbatch", "scratch", "--force"]
    assert subprocess.check_output(command, env=job, text=True).endswith("pretrain scratch --force\n")
    stdout = subprocess.check_output(command, env=job | {"SLURM_RESTART_COUNT": "1"}, text=True)
    assert stdout.startswith("node3:20007 ")
    assert "--cpus-per-task=4 " in stdout
    assert stdout.endswith("-m vocabkit pretrain scratch\n")


def run_launchers(*commands):
    launchers = [
        subprocess.Popen([sys.executable, "-m", *command], env=os.environ | LOOPBACK, stdout=subprocess.PIPE)
        for command in commands
    ]
    try:
        stdout = [process.communicate(timeout=900)[0].decode() for process in launchers]
        assert [process.returncode for process in launchers] == [0] * len(launchers)
        return stdout
    finally:
        for process in launchers:
            process.terminate()


@pytest.mark.slow
def test_two_torchrun_launchers_match_one_process(toy, reference, tmp_path, free_port):
    torchrun = [
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port}",
    ]
    command = ["-m", "vocabkit", *toy.build_arguments(tmp_path, "--json", dropout=0, zero_stage=1)]
    first, second = run_launchers(*([*torchrun, f"--node-rank={node}", *command] for node in range(2)))
    assert json.loads(first)["plan"]["ranks"] == 2
    assert second == ""
    toy.assert_same_run(tmp_path, reference, tolerance=1e-5)


@pytest.mark.slow
def test_deepspeed_launcher_with_hostfile_matches_one_process(toy, reference, tmp_path, free_port):
    (tmp_path / "hosts").write_text("127.0.0.1 slots=2\n")
    launcher = ["deepspeed.launcher.runner", f"--hostfile={tmp_path / 'hosts'}", "--no_ssh", "--node_rank=0"]
    rendezvous = ["--master_addr=127.0.0.1", f"--master_port={free_port}"]
    command = toy.build_arguments(tmp_path / "run", dropout=0, deepspeed_config=EXAMPLES / "deepspeed.json")
    run_launchers([*launcher, *rendezvous, "--module", "vocabkit", *command])
    plan = json.loads((tmp_path / "run" / "manifest.json").read_text())["results"]["plan"]
    assert (plan["ranks"], plan["engine"]) == (2, "DeepSpeed, ZeRO 2")
    toy.assert_same_run(tmp_path / "run", reference, tolerance=1e-5)


def create_recipe_with_json(toy, directory, content, **overrides):
    (directory / "ds.json").write_text(content if isinstance(content, str) else json.dumps(content))
    return toy.create_recipe(deepspeed_config=str(directory / "ds.json"), **overrides)


def test_merge_config_accepts_transformers_json(toy, tmp_path):
    content = {
        "train_batch_size": 7,
        "train_micro_batch_size_per_gpu": 2,
        "gradient_accumulation_steps": "auto",
        "fp16": {"enabled": "auto"},
        "bf16": {"enabled": True},
        "optimizer": {"type": "AdamW", "params": {"lr": "auto", "betas": [0.9, 0.999]}},
        "scheduler": {"type": "WarmupLR"},
        "zero_optimization": {"stage": 2, "reduce_bucket_size": "auto", "overlap_comm": True},
    }
    recipe, options, warnings = merge_deepspeed_config(
        create_recipe_with_json(toy, tmp_path, content, micro_batch_tokens=None), 2
    )
    assert (recipe.zero_stage, recipe.precision, recipe.micro_batch_tokens) == (2, "bf16", 2 * 16)
    assert options == {"zero_optimization": {"stage": 2, "overlap_comm": True}}
    assert "scheduler" in warnings[0]


@pytest.mark.slow
def test_offloaded_optimizer_resumes(toy, run_ranks, reference, tmp_path):
    zero = {"stage": 2, "offload_optimizer": {"device": "cpu"}}
    file = create_recipe_with_json(toy, tmp_path, {"zero_optimization": zero}).deepspeed_config
    command = toy.build_arguments(tmp_path / "run", dropout=0, deepspeed_config=file)
    run_ranks(command, 2, failure=("kill", 5))
    assert run_ranks(command, 2)[0] == [0, 0]
    toy.assert_same_run(tmp_path / "run", reference, tolerance=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"zero_optimization": {"stage": 3}}, "stage 3"),
        ({"train_batch_size": 64}, "train_batch_size.*64.*batch_size.*7"),
        ({"optimizer": {"type": "Lamb"}}, "Lamb"),
        ({"optimizer": {"params": {"lr": 1}}}, "learning_rate"),
        ({"fp16": {"enabled": True}, "zero_optimization": {"stage": 1}}, "fp16.*zero_stage"),
        ({"zero_optimization": 2}, "zero_optimization"),
        ({"gradient_accumulation_steps": 0}, "gradient_accumulation_steps"),
        ("{'stage': 1}", "JSON"),
        ("[" * 100_000, "JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_merge_config_rejects_invalid_json(toy, tmp_path, content, message):
    with pytest.raises(VocabkitError, match=f"ds.json: .*{message}"):
        merge_deepspeed_config(create_recipe_with_json(toy, tmp_path, content), 2)


@pytest.mark.slow
def test_config_rejected_by_deepspeed_names_file_and_key(toy, run_ranks, tmp_path):
    file = create_recipe_with_json(
        toy, tmp_path, {"zero_optimization": {"stage": 1, "overlap": True}}
    ).deepspeed_config
    exit_codes, log = run_ranks(toy.build_arguments(tmp_path / "run", deepspeed_config=file), 2)
    assert exit_codes == [1, 1]
    assert "ds.json" in log
    assert "overlap" in log
