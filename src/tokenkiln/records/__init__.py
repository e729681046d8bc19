"""Encoded records: their tables, their accounting and their order."""
