"""The report of a tuning run: its plots, and one HTML page that holds them."""
