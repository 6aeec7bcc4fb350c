"""Imported by the fork server, so that its child processes do not spend a second building this table."""

from transformers.conversion_mapping import get_checkpoint_conversion_mapping

get_checkpoint_conversion_mapping("bert")
