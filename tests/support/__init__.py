"""Builds the libraries, hosts and wheels that tests check, and asks the real loader."""
