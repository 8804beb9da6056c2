"""From a fleet's raw readings to the scaled, smoothed windows that networks read."""
