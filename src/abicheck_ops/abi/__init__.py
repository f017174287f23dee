"""What the name of a symbol or library says."""
