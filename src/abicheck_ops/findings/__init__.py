"""Says what is wrong. Each kind of finding is one class, and each family of them is one file."""
