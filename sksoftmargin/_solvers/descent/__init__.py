"""Full-batch descent in the primal."""
