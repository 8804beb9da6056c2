"""What an ensemble is made of: networks and trees, the examples that they learn from, and their training."""
