"""Saved settings, editable in the Prefect UI and named from recipes."""
