"""What each column is: the unit, the time, an input, or an answer."""
