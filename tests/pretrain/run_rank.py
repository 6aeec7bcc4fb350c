"""One process of a test: runs the real commands in order, with a failure injected at an exact point."""

import gc
import os
import resource
import shutil
import signal
import time

import torch

from vocabkit.cli.main import cli
from vocabkit.pretrain import checkpoints, distributed, export
from vocabkit.pretrain.data import tokens
from vocabkit.training.trainer import Trainer


def add_pre_hook(owner, name, hook):
    original = getattr(owner, name)

    def call_with_hook(*arguments, **options):
        hook(*arguments)
        return original(*arguments, **options)

    setattr(owner, name, call_with_hook)


def run_before_step(step, action):
    add_pre_hook(Trainer, "train_step", lambda trainer, _: trainer.step + 1 == step and action(trainer))


def send_sigkill(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def inject_kill(step):
    run_before_step(step, send_sigkill)


def inject_sigterm(step):
    run_before_step(step, lambda _: os.kill(os.getpid(), signal.SIGTERM))


def inject_hang(step, seconds):
    """Simulate a node that lost power, whose sockets stay open."""
    run_before_step(step, lambda _: (time.sleep(seconds), send_sigkill()))


def inject_kill_while_saving(step):
    def stop_before_second_file(_, path):
        if path.name == "optimizer.safetensors":
            send_sigkill()

    run_before_step(step, lambda _: add_pre_hook(checkpoints, "save_file", stop_before_second_file))


def inject_kill_while_pruning():
    add_pre_hook(shutil, "rmtree", lambda path: "pruned" in str(path) and send_sigkill())


def inject_kill_while_exporting(step):
    run_before_step(step, lambda _: add_pre_hook(export, "write_manifest", send_sigkill))


def inject_full_disk(step, max_file_bytes):
    limits = (max_file_bytes, max_file_bytes)
    run_before_step(step, lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, limits))


def inject_nan_weights(step):
    run_before_step(step, lambda trainer: trainer.engine.parameters[0].data.fill_(torch.nan))


def inject_slow_tokenization(seconds):
    add_pre_hook(tokens, "tokenize_corpus", lambda *_: time.sleep(seconds))


def inject_slow_start(seconds):
    add_pre_hook(distributed, "merge_deepspeed_config", lambda *_: time.sleep(seconds))


gc.freeze()  # otherwise every collection would copy the fork server's pages
job = globals()["JOB"]
log_descriptor = os.open(job["log_path"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
os.dup2(log_descriptor, 1)
os.dup2(log_descriptor, 2)
os.environ.update(job["environment"], OMP_NUM_THREADS="1")
torch.set_num_threads(1)
if job["failure"]:
    name, *arguments = job["failure"]
    globals()[f"inject_{name}"](*arguments)
for arguments in job["commands"][:-1]:
    cli(arguments, standalone_mode=False)
cli(job["commands"][-1])
