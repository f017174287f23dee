"""Reads a container image into a Root, without unpacking or running it."""
