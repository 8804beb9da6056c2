"""A tuning run: search for (L, M), fit the final predictor there, and write it all to a folder."""
