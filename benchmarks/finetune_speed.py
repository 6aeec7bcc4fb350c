"""A whole fine-tuning run against the `transformers` Trainer's training alone, in processor time.

Both train BERT-tiny for an epoch on the same RQE pairs, with batches grouped by length and fused AdamW.
"""

import argparse
import tempfile
import time
from pathlib import Path

import transformers
from common import DATA, TINY_BERT

from vocabkit.finetune import FinetuneSettings, finetune
from vocabkit.finetune.sources import find_sources
from vocabkit.finetune.tasks import TASKS


def time_vocabkit(settings: FinetuneSettings, directory: Path) -> float:
    started = time.process_time()
    finetune("rqe", DATA / "mediqa", directory, settings, model=TINY_BERT, force=True)
    return time.process_time() - started


def time_transformers(settings: FinetuneSettings, directory: Path) -> float:
    pairs = find_sources("rqe", DATA / "mediqa", settings).read_splits().train
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_BERT)
    rows = [
        {
            **tokenizer(pair.first, pair.second, truncation=True, max_length=settings.max_length),
            "label": TASKS["rqe"].labels.names.index(pair.label),
        }
        for pair in pairs
    ]
    arguments = transformers.TrainingArguments(
        output_dir=str(directory),
        num_train_epochs=settings.epochs,
        per_device_train_batch_size=settings.batch_size,
        weight_decay=0.01,
        optim="adamw_torch_fused",
        train_sampling_strategy="group_by_length",
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(TINY_BERT)
    trainer = transformers.Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
    started = time.process_time()
    trainer.train()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3000)
    pairs = parser.parse_args().pairs
    with tempfile.TemporaryDirectory() as scratch:
        for size in (32, pairs):  # the first round takes the imports
            settings = FinetuneSettings(epochs=1, max_train=size)
            ours = time_vocabkit(settings, Path(scratch, "ours"))
            peer = time_transformers(settings, Path(scratch, "peer"))
    print(
        f"vocabkit, from files to scores: {ours:.1f} s; Trainer.train: {peer:.1f} s; ratio {peer / ours:.2f}"
    )


if __name__ == "__main__":
    main()
