"""One module for each kind of pins file. pins/reading.py finds them by their FORMAT."""
