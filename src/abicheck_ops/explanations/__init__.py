"""`abicheck explain`: the cause of each failure in a log, with no binaries at hand."""
