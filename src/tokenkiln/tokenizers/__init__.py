"""Tokenizers of every kind behind one interface: text in, ids out, special spellings as text."""
