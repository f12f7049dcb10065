"""The estimators: thin layers from what users bring to a Problem, and back."""
