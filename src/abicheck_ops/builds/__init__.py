"""Builds of a framework, whether installed, in a wheel or in a snapshot."""
