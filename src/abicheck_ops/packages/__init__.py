"""Op packages: their libraries, and what they claim to be built for."""
