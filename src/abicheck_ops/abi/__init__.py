"""What binaries must agree on: the spelling of symbols, layouts of types, and C APIs."""
