"""The networks of full fine-tuning, their tokenization and training, and the TF-IDF baseline."""
