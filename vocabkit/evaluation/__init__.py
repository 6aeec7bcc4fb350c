"""Compare models without training: `evaluate` and `probe`, which `vocabkit.embeddings` exports."""
