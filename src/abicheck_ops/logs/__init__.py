"""Reads a log: the failures that it reports, and the part of a Stack that it shows."""
