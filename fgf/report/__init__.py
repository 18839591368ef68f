"""Present an evaluation in the terminal, as an HTML report and in W&B."""
