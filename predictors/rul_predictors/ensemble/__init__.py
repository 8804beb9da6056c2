"""The predictor that ships: several networks for each fold of units, and a forest."""
