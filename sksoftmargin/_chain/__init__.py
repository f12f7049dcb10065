"""The linear chain: its states, recursions and queries, and costs on entities."""
