"""Steps: what a recipe does to rows. The four decorators make steps of your own functions."""

from tokenkiln.steps.user.decorators import annotate, expand, keep, rewrite

__all__ = ["annotate", "expand", "keep", "rewrite"]
