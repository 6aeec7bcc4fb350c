"""`--preset best` for RQE and QA."""
