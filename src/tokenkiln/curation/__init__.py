"""Choosing which records to keep: filters, decontamination, near duplicates and mixing."""
