"""Cached, retryable Prefect tasks, thin over the library."""
