"""The only code that reads inspected files and variables."""
