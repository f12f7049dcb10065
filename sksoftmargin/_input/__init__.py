"""Checks and encodings that turn what users bring into packed arrays."""
