"""Asking an output: the tables `kept` and `dropped`, and what became of one row."""
