"""Metrics, and the scoring and comparison of predictions. Nothing here needs NumPy or torch."""
