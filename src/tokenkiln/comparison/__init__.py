"""Comparing two outputs."""
