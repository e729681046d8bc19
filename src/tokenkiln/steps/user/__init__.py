"""The step `use`: a user's own functions."""
