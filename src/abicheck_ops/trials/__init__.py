"""Tries each op package on each build that applies to it."""
