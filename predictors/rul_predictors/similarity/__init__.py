"""Attention-DTW: the distance, the sensor weights and the search for neighbours."""
