"""Requirements files and lock files: what they would install, with no download."""
