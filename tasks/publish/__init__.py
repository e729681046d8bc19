"""Putting the output in place."""
