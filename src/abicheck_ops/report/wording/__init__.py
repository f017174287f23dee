"""The sentences for each kind of evidence and for each remedy."""
