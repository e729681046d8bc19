"""Plain text and FASTA."""
