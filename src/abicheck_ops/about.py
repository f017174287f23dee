"""The version of abicheck itself."""

__version__ = "0.1.0"
