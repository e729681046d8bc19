"""What a run would reuse and rebuild."""
