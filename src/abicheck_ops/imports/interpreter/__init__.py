"""Follows an import through Python source, without running any of it.

importing.py is the way in. Each of these classes adds one layer to the one before: Choices, State,
Calls, Objects, Expressions, Statements. models/ has what the functions that are not read do.
"""
