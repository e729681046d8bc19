"""The local Prefect server that runs use when none is configured."""
