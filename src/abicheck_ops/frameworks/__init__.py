"""How each framework is found, imported and built against, and the builds of one."""
