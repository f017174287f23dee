"""Chooses versions. Nothing outside this folder names a version to install."""
