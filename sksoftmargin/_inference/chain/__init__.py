"""The linear chain."""
