"""The `tokenkiln` command."""
