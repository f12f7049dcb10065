"""The attributes of words, and the templates that make features of them."""
