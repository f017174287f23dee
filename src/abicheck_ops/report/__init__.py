"""Frozen results in, text out."""
