"""`adapt --search`: add word vectors to a model, so that its vectors also capture term matching."""
