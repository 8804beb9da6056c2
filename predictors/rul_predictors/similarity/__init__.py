"""Attention-DTW: dynamic time warping with a learnt weight for each sensor, and the search for neighbours under it."""
