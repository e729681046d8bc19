"""A curriculum's parts."""
