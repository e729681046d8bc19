"""The content-addressed cache that every task uses."""
