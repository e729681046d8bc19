"""The step `generate`."""
