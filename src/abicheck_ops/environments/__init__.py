"""Finds Python environments and their libraries, and reads them and wheels as Stacks."""
