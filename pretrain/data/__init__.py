"""From a corpus to masked batches."""
