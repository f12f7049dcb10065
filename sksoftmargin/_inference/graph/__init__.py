"""Factor graphs."""
