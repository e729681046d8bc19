"""The step `translate`."""
