"""Wikipedia dumps to prose."""
