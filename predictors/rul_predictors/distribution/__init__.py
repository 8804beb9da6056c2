"""From the ensemble's one number to a survival curve, and the figures that are read from that curve."""
