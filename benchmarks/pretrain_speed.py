"""Tokens per second: `pretrain` against `transformers`' Trainer, at the same precision, batch and threads.

The Trainer gets concatenated chunks with no padding or attention mask, fused attention and AdamW, and no
next-sentence task; on a GPU also bf16, `torch.compile` and loader processes. Each side runs in a process of
its own. The result is the median over the timed steps.

    python benchmarks/pretrain_speed.py [CASE...]
"""

import argparse
import json
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import torch
from common import DATA, TINY_BERT
from transformers import (
    AutoTokenizer,
    BertConfig,
    BertForMaskedLM,
    DataCollatorForLanguageModeling,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from vocabkit.corpus import SplitSettings, open_corpus, split
from vocabkit.pretrain import Phase, Recipe, pretrain
from vocabkit.pretrain.model import get_size_config
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.vocabulary import load_vocabulary

H100_BF16_FLOPS = 989e12  # dense, for the SXM card


class Case(NamedTuple):
    size: str
    seq_len: int
    batch_size: int
    warmup_steps: int  # not timed
    timed_steps: int


CPU_CASES = {
    "tiny-128": Case("tiny", 128, 32, 2, 6),
    "mini-128": Case("mini", 128, 32, 1, 4),
    "base-128": Case("base", 128, 8, 1, 3),
    "base-512": Case("base", 512, 2, 1, 3),
}
GPU_CASES = {
    "gpu-128": Case("base", 128, 512, 20, 180),
    "gpu-512": Case("base", 512, 128, 20, 180),
}
CASES = CPU_CASES | GPU_CASES


def measure_vocabkit(case, corpus, vocab, scratch):
    recipe = Recipe(
        phases=(Phase(steps=case.warmup_steps + case.timed_steps, seq_len=case.seq_len),),
        size=case.size,
        batch_size=case.batch_size,
        micro_batch_tokens=case.batch_size * case.seq_len,
        validation_tokens=0,
        token_cache=str(scratch / "tokens"),
    )
    pretrain(recipe, corpus, scratch / "run", vocab=vocab, force=True)
    rows = map(json.loads, (scratch / "run" / "metrics.jsonl").read_text().splitlines())
    return statistics.median(row["tokens_per_second"] for row in rows if row["step"] > case.warmup_steps)


class StepTimer(TrainerCallback):
    def __init__(self, interval):
        self.interval, self.timestamps = interval, {}

    def on_step_end(self, args, state, control, **_):
        if state.global_step % self.interval == 0:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            self.timestamps[state.global_step] = time.perf_counter()


def measure_transformers(case, corpus, vocab, scratch):
    tokenizer, on_gpu = AutoTokenizer.from_pretrained(vocab), torch.cuda.is_available()
    with open_corpus(corpus) as opened:
        texts = [" ".join(document) for document in islice(opened.documents(), 100 if on_gpu else 8)]
    ids = [token for document in load_vocabulary(vocab).encode(texts) for token in document]
    steps, width = case.warmup_steps + case.timed_steps, case.seq_len - 2
    chunks = [
        {
            "input_ids": torch.tensor(
                [tokenizer.cls_token_id, *ids[start : start + width], tokenizer.sep_token_id]
            )
        }
        for start in range(0, len(ids) - width, width)
    ]
    masker = DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.15)
    timer = StepTimer(interval=10 if on_gpu else 1)
    trainer = Trainer(
        BertForMaskedLM(BertConfig(vocab_size=len(tokenizer), **get_size_config(case.size))),
        TrainingArguments(
            scratch / "trainer",
            max_steps=steps,
            per_device_train_batch_size=case.batch_size,
            optim="adamw_torch_fused",
            bf16=on_gpu,
            torch_compile=on_gpu,
            dataloader_num_workers=8 if on_gpu else 0,
            dataloader_pin_memory=on_gpu,
            logging_nan_inf_filter=False,  # it would synchronize with the GPU at every step
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        ),
        train_dataset=[chunks[number % len(chunks)] for number in range(steps * case.batch_size)],
        data_collator=lambda rows: masker([row["input_ids"] for row in rows]),
        callbacks=[timer],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    timestamps, interval = timer.timestamps, timer.interval
    seconds = [
        (timestamps[step] - timestamps[step - interval]) / interval
        for step in timestamps
        if step > case.warmup_steps
    ]
    return case.batch_size * case.seq_len / statistics.median(seconds)


def count_flops_per_token(case, vocab_size):
    """Count the forward and backward FLOPs that vocabkit executes, excluding those that it skips."""
    config = get_size_config(case.size)
    width, layers = config["hidden_size"], config["num_hidden_layers"]
    last_layer_ratio = 0.15 + 1 / case.seq_len  # the masked positions and the first token
    keys_and_values, rest = 2 * width**2, 10 * width**2 + 2 * case.seq_len * width
    head = 0.15 * width * (width + vocab_size)
    return 6 * (layers * keys_and_values + (layers - 1 + last_layer_ratio) * rest + head)


def run_in_subprocess(function, *arguments):
    # A process that has initialized CUDA cannot be forked.
    method = "spawn" if torch.version.cuda else "fork"
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(function, *arguments).result()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CPU_CASES), help=", ".join(CASES))
    parser.add_argument("--corpus", default=DATA / "pmc" / "plos_starter.tar.gz")
    parser.add_argument("--vocab", default=TINY_BERT)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as directory:
        scratch, vocabulary = Path(directory), load_vocabulary(options.vocab)
        save_vocabulary(vocabulary, scratch)
        split([options.corpus], scratch / "corpus", SplitSettings(splitter="fast"))
        print(f"{torch.get_num_threads()} threads\ncase      batch  Trainer  vocabkit  ratio")
        for name in options.cases:
            case = CASES[name]
            baseline = run_in_subprocess(measure_transformers, case, scratch / "corpus", scratch, scratch)
            throughput = run_in_subprocess(measure_vocabkit, case, scratch / "corpus", scratch, scratch)
            speedup = throughput / baseline
            line = f"{name:9} {case.batch_size:5} {baseline:8,.0f} {throughput:9,.0f} {speedup:5.2f}x"
            if name in GPU_CASES:
                utilization = throughput * count_flops_per_token(case, len(vocabulary)) / H100_BF16_FLOPS
                line += f"  {utilization:.0%} of an H100's bf16 peak"
            print(line, flush=True)


if __name__ == "__main__":
    main()
