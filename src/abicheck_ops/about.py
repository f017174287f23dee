"""The version of abicheck itself."""

__version__ = "0.2.0"
