"""The published releases that abicheck knows without a download."""
