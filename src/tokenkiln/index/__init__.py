"""Writing the index, which every output has, whatever its formats."""
