"""Turns each PATH into library files and the Python environment around them."""
