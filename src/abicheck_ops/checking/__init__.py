"""Runs the stages in order: inputs, hosts, loader, diagnose."""
