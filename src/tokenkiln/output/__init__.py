"""The output folder: its manifest, publishing it, and reading it back."""
