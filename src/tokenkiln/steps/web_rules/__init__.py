"""The steps `gopher`, `c4` and `fineweb`."""
