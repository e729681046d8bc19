"""Deduplication, filters, decontamination and mixing."""
