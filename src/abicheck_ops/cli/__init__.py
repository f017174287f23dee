"""The command line. It parses options and wires the other packages together."""
