"""Puts findings and plans into words, and those into each output format. It decides nothing."""
