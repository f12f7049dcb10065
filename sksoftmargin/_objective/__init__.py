"""The training objective: targets, losses and the penalty."""
