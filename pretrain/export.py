"""Exports the model in training as a stock `transformers` directory with a model card."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocabkit.errors import VocabkitError
from vocabkit.io.outputs import atomic_directory, translate_write_errors, write_manifest
from vocabkit.models.card import CARD_FILE, write_model_card
from vocabkit.models.config import locate_model_directory
from vocabkit.models.loading import copy_config_permissions, suppress_transformers_logs
from vocabkit.pretrain.loss import PretrainingLoss
from vocabkit.pretrain.model import InitialModel
from vocabkit.pretrain.results import PretrainPlan
from vocabkit.pretrain.schedule import Schedule
from vocabkit.privacy.contamination import write_training_hashes
from vocabkit.progress import escape_control_characters
from vocabkit.settings import get_fingerprint_settings
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.training.metrics import read_latest_losses


@dataclass(frozen=True)
class ModelExporter:
    """Writes the current weights of the run in `output_directory`, whose input fingerprints are `inputs`."""

    output_directory: Path
    loss_module: PretrainingLoss
    initial_model: InitialModel
    schedule: Schedule
    plan: PretrainPlan
    inputs: dict[str, Any]

    def export_model(self, directory: Path, step: int) -> None:
        """Write `directory` atomically, as the model after `step`."""
        losses = read_latest_losses(self.output_directory)
        results = {"step": step, "tokens": self.schedule.count_tokens_until(step), **losses}
        settings = get_fingerprint_settings(self.schedule.recipe)
        with translate_write_errors(directory), atomic_directory(directory) as partial:
            self._save_model(partial, step)
            self._write_card(partial, step)
            with (partial / CARD_FILE).open("a", encoding="utf-8") as card:
                card.write(self._format_training_details(step, losses))
            write_manifest(partial, "model", settings, self.inputs, results)

    def _save_model(self, directory: Path, step: int) -> None:
        """Save all but the weights that are still random, so that `transformers` warns if they are needed."""
        self.loss_module.merge_new_embeddings()
        model, family, initial_model = self.loss_module.model, self.loss_module.family, self.initial_model
        has_trained_all = any(
            not phase.new_tokens_only for phase in self.schedule.phases if phase.first_step <= step
        )
        weights = {
            name: weight.detach()
            for name, weight in model.state_dict(keep_vars=True).items()
            if name not in initial_model.untrained_weights or (has_trained_all and weight.requires_grad)
        }
        has_next_sentence_head = "cls.seq_relationship.weight" in weights  # saving consumes `weights`
        with suppress_transformers_logs():
            model.save_pretrained(directory, state_dict=weights)
            if family.next_sentence and not has_next_sentence_head:
                model.config.architectures = [f"{family.prefix}ForMaskedLM"]
                model.config.save_pretrained(directory)
        save_vocabulary(initial_model.vocabulary, directory)
        copy_config_permissions(directory)
        source = initial_model.source
        write_training_hashes(directory, inherit=[locate_model_directory(source)] if source else [])

    def _write_card(self, directory: Path, step: int) -> None:
        source, vocabulary = self.initial_model.source, self.initial_model.vocabulary
        config = self.initial_model.model.config
        tasks = "masked LM and next-sentence prediction" if self.initial_model.next_sentence else "masked LM"
        summary = (
            f"Pretrained with {tasks} on {self.schedule.count_tokens_until(step):,} tokens "
            f"({step:,} of {self.schedule.steps:,} steps)."
        )
        details = {
            "Class": config.architectures[0],
            "Size": f"{config.num_hidden_layers} layers of {config.hidden_size}",
            "Parameters": self.plan.parameters,
            "Vocabulary": f"{len(vocabulary):,} {'cased' if vocabulary.cased else 'uncased'} "
            f"{vocabulary.segmenter} tokens, fingerprint {vocabulary.fingerprint}",
        }
        try:
            write_model_card(directory, source, summary, details=details)
        except VocabkitError:  # the base model's card is on the Hub, which a compute node may not reach
            write_model_card(directory, source and locate_model_directory(source), summary, details=details)

    def _format_training_details(self, step: int, losses: dict[str, float]) -> str:
        """Return the card's sections on the losses, the data and the recipe."""
        schedule = self.schedule
        completed_ratio = schedule.count_tokens_until(step) / schedule.total_tokens
        lines = [
            "\nIt has been tested on no task, and may repeat the errors of its data.\n",
            "## Losses\n",
            *(f"- `{name}`: {losses[name]:.4f}" for name in sorted(losses)),
            "\nThese are the last that were measured. They do not compare across vocabularies.\n",
            "## Data\n",
            "| Corpus | Fingerprint | Tokens | Share of examples | Passes |\n| --- | --- | --- | --- | --- |",
            *(
                f"| {_format_code_span(corpus.name)} | `{corpus_fingerprint}` | {corpus.tokens:,} "
                f"| {corpus.share:.0%} | {corpus.passes * completed_ratio:,.3f} |"
                for corpus, corpus_fingerprint in zip(self.plan.corpora, self.inputs["corpus"], strict=True)
            ),
            "\n## Recipe\n",
            "| Steps | Length | Batch | Peak learning rate |\n| --- | --- | --- | --- |",
            *(
                f"| {phase.first_step:,} to {phase.last_step:,} | {phase.seq_len} | {phase.batch_size} "
                f"| {phase.learning_rate:g} |"
                for phase in schedule.phases
            ),
            f"\nTo repeat it, save this as `recipe.json` and pass `--steps {schedule.steps}`:\n",
            f"```json\n{json.dumps(get_fingerprint_settings(schedule.recipe), indent=2)}\n```\n",
        ]
        return "\n".join(lines)


def _format_code_span(text: str) -> str:
    """Return a user's `text` as inline code that cannot break out of a Markdown table cell."""
    return "`" + re.sub("[`|]", "_", escape_control_characters(text)) + "`"
