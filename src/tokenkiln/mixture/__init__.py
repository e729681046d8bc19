"""Which records each split gets: the held-out fractions, and the shares of a mix."""
