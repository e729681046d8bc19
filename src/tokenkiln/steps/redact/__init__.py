"""The step `redact`."""
