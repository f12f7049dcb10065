"""Block-coordinate ascent in the dual."""
