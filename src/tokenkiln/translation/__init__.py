"""Translating text and rows without losing any."""
