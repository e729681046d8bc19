"""A page's formulas as LaTeX."""
