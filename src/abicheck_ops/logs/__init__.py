"""`abicheck explain`: what a log, or one symbol, says with no binaries at hand."""
