"""Batches for a trainer."""
