"""Read a task's files into train, dev and test, and keep them free of shared texts and patients."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.annotations import describe_exclusions
from vocabkit.finetune.data.examples import Examples, Pair, Sentence, format_cell, group_by
from vocabkit.finetune.data.labels import CustomLabels, match_class_numbers, normalize_label
from vocabkit.finetune.data.layout import SplitFiles
from vocabkit.finetune.data.source import Source
from vocabkit.finetune.data.submissions import match_ids, read_truth
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks.base import Task
from vocabkit.privacy.contamination import TrainingDataHashes, normalize_text_key

_MAX_COLLISION_RATIO = 0.005  # the short hashes of training data collide for far fewer examples than this


class Splits(msgspec.Struct, frozen=True):
    """The examples of a run."""

    train: Examples  # all labeled
    dev: Examples  # dev and test keep their unlabeled rows, which are predicted but not scored
    test: Examples
    notes: tuple[str, ...] = ()  # messages about missing splits and labels


def read_splits(task: Task, files: SplitFiles, settings: FinetuneSettings) -> Splits:
    """Read and subsample the splits. Without a dev file, part of train is held out."""
    settings = task.infer_settings(files.train[0], settings)
    notes = [files.note] if files.note else []
    train, train_notes = read_training(task, files.train, settings)
    notes += [f"train: {note}" for note in train_notes]
    if files.dev:
        dev = read_inputs(task, files.dev, settings)
        _validate_has_labels(dev, files.dev)
        notes += [f"dev: {note}" for note in describe_exclusions(dev)]
    else:
        example_count = len(train)
        train, dev = hold_out_dev(train, settings.dev_share, files.train[0])
        notes.append(f"dev is {len(dev):,} examples held out of {files.train[0].name}, by whole groups")
        if duplicate_count := example_count - len(train) - len(dev):
            notes.append(f"train: {duplicate_count:,} examples that repeat one of dev are left out")
    test = read_inputs(task, files.test, settings) if files.test else []
    if files.test_labels:
        test = _attach_labels(task, test, files.test_labels, settings)
    else:
        notes += [f"test: {note}" for note in describe_exclusions(test)]
    dev = _align_class_numbers(task, train, subsample_groups(dev, settings.max_eval))
    test = _align_class_numbers(task, train, subsample_groups(test, settings.max_eval))
    for split, examples in (("dev", dev), ("test", test)):
        if unlabeled_count := _count_unlabeled(examples):
            notes.append(f"{split}: {unlabeled_count:,} examples without a text or a label are not scored")
    train = subsample_groups(train, settings.max_train)
    return Splits(train, dev, test, (*notes, *_describe_suspicious_labels(task, train, dev + test)))


def read_training(
    task: Task, sources: Sequence[Source], settings: FinetuneSettings
) -> tuple[Examples, list[str]]:
    """Return the labeled examples of `sources`, and messages that count the others."""
    all_examples: Examples = []
    notes: list[str] = []
    for source in sources:
        examples = _read_nonempty(task, source, settings)
        _validate_has_labels(examples, source)
        all_examples += examples
        notes += describe_exclusions(examples)
    if unlabeled_count := _count_unlabeled(all_examples):
        notes.append(f"{unlabeled_count:,} examples without a text or a label are left out")
    return [example for example in all_examples if example.label is not None], notes


def read_inputs(task: Task, source: Source, settings: FinetuneSettings) -> Examples:
    """Read examples to predict. Each needs a unique id in the submission."""
    examples = _read_nonempty(task, source, settings)
    for (_, example_id), count in Counter(example.key for example in examples).items():
        if count > 1:
            raise VocabkitError(f"{source}: as an id, {format_cell(example_id)} is used {count} times")
    return examples


def subsample_groups(examples: Examples, limit: int | None) -> Examples:
    """Keep whole groups up to `limit` examples, and at least one. Group names are hashes, so this is fair."""
    if limit is None or len(examples) <= limit:
        return examples
    selected_groups, example_count = set[str](), 0
    for group, size in sorted(Counter(example.group for example in examples).items()):
        example_count += size
        if selected_groups and example_count > limit:
            break
        selected_groups.add(group)
    return [example for example in examples if example.group in selected_groups]


def hold_out_dev(examples: Examples, dev_ratio: float, source: Source) -> tuple[Examples, Examples]:
    """Split `examples` into train and dev, with no patient and no text in both."""
    components = _find_connected_components(examples)
    if max(Counter(components[example.group] for example in examples).values()) > len(examples) / 2:
        components = {group: group for group in components}  # boilerplate texts connect most patients
    names = sorted(set(components.values()))
    if len(names) < 2:
        raise VocabkitError(f"{source}: too few examples to hold some out; name a file with --set dev=FILE")
    dev_count = min(max(round(dev_ratio * len(names)), 1), len(names) - 1)
    dev_names = set(names[-dev_count:])
    # Training files may repeat an id, but a submission may not.
    dev = list(
        {example.key: example for example in examples if components[example.group] in dev_names}.values()
    )
    remaining = [example for example in examples if components[example.group] not in dev_names]
    dev_hashes = {key for example in dev for key in _get_leakage_keys(example)}
    train = [example for example in remaining if dev_hashes.isdisjoint(_get_leakage_keys(example))]
    return train or remaining, dev


def join_texts(example: Pair | Sentence) -> str:
    """Return the text that is hashed. A pair counts as seen only if both texts were seen together."""
    return " <> ".join(example.texts)


def mark_seen(examples: Examples, hashes: TrainingDataHashes, train: Sequence[Pair] = ()) -> Examples:
    """Set `seen` where the text or the patient is in `train`, or the text is in a model's `hashes`."""
    texts = {normalize_text_key(join_texts(example)) for example in train}
    patients = {example.origin.patient for example in train} - {""}
    hash_matches = [bool(hashes) and hashes.has_text(join_texts(example)) for example in examples]
    allowed_collisions = _MAX_COLLISION_RATIO * len(examples) + (1 if len(examples) > 10 else 0)
    are_collisions = sum(hash_matches) <= allowed_collisions
    marked_examples = []
    for example, has_hash_match in zip(examples, hash_matches, strict=True):
        has_train_text = bool(texts) and normalize_text_key(join_texts(example)) in texts
        is_seen = (
            has_train_text or example.origin.patient in patients or (has_hash_match and not are_collisions)
        )
        marked_examples.append(replace(example, seen=True) if is_seen else example)
    return marked_examples


def _get_leakage_keys(example: Pair) -> Iterator[str]:
    return filter(None, (example.origin.patient, example.origin.text))


def _find_connected_components(examples: Examples) -> dict[str, str]:
    """Map each group to the smallest of the groups that shared texts and patients connect it to."""
    parents = {example.group: example.group for example in examples}

    def find_root(group: str) -> str:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    first_groups: dict[str, str] = {}
    for example in examples:
        for key in _get_leakage_keys(example):
            other_group = first_groups.setdefault(key, example.group)
            smaller, larger = sorted((find_root(example.group), find_root(other_group)))
            parents[larger] = smaller
    return {group: find_root(group) for group in parents}


def _align_class_numbers(task: Task, train: Examples, examples: Examples) -> Examples:
    if not isinstance(task.labels, CustomLabels):
        return examples
    labels = {example.label for example in examples} - {None}
    new_labels = match_class_numbers(labels, {example.label for example in train})
    return [replace(example, label=new_labels.get(example.label, example.label)) for example in examples]


def _describe_suspicious_labels(task: Task, train: Examples, evaluated: Examples) -> Iterator[str]:
    if len({example.label for example in train}) == 1 and isinstance(train[0].label, str):
        yield f"train: every example has the label {format_cell(train[0].label)}, so no other can be learned"
    if not isinstance(task.labels, CustomLabels):
        return
    labels = task.labels.get_output_labels(train)
    if len(labels) == len(train) > 20:
        yield "train: no two examples share a label; is label_column the right column?"
    if variants := [group[0] for group in group_by(labels, normalize_label).values() if len(group) > 1]:
        yield f"train: labels alike but for case or form, such as {format_cell(variants[0])}, are kept apart"
    scored = [example for example in evaluated if example.label is not None]
    if unknown := set(task.labels.get_output_labels(scored)).difference(labels):
        yield f"{len(unknown):,} labels of dev or test, such as {format_cell(min(unknown))}, are not in train"


def _count_unlabeled(examples: Examples) -> int:
    """Count the examples without a label, except those that `describe_exclusions` reports."""
    return sum(example.label is None and not example.origin.exclusion for example in examples)


def _read_nonempty(task: Task, source: Source, settings: FinetuneSettings) -> Examples:
    examples = task.read_examples(source, settings)
    if not examples:
        raise VocabkitError(f"{source}: contains no examples")
    return examples


def _validate_has_labels(examples: Examples, source: Source) -> None:
    if all(example.label is None for example in examples):
        message = f"{source}: has no labels, which train and dev need"
        raise VocabkitError("; ".join([message, *describe_exclusions(examples)]))


def _attach_labels(task: Task, pairs: list[Pair], source: Source, settings: FinetuneSettings) -> list[Pair]:
    """Label `pairs` from a truth file, whose row order is also QA's reference ranking."""
    _, rows = read_truth(task, source, FinetuneSettings(label_separator=settings.label_separator))
    truth: dict[tuple[str, str], tuple[str, int]] = {}
    for rank, row in enumerate(match_ids(rows, pairs), 1):
        truth.setdefault(row.key, (row.label, rank))
    if unknown := truth.keys() - {pair.key for pair in pairs}:
        raise VocabkitError(
            f"{source}: {len(unknown):,} of its ids, such as {format_cell(min(unknown)[1])}, are not in "
            "test; name the file that they belong to with --set test=FILE"
        )
    labeled_pairs = []
    for pair in pairs:
        label, reference_rank = truth.get(pair.key, (None, None))
        labeled_pairs.append(replace(pair, label=label, reference_rank=reference_rank))
    return labeled_pairs
