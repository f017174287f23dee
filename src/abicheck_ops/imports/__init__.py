"""Reads, and never runs, the Python code of a package, to learn how it loads its libraries."""
