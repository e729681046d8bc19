"""Documents to pretraining records."""
