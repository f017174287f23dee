"""Reads the shell scripts that an image starts with. Nothing is ever run."""
