"""The final ensemble: its training by fold, its blend, and the survival curves that come from it."""
