"""How rows hold conversations, in every layout."""
