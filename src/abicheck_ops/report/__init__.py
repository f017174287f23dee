"""Puts findings and advice into words, and those into each output format."""
