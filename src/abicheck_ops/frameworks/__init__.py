"""How each framework is found, imported and built against."""
