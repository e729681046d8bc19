"""A wiki's dump."""
