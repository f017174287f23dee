"""Reads published wheels into catalog records. Nothing else in abicheck opens a connection."""
