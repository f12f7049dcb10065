"""Factor graphs: their containers and their inference."""
