"""What is to be checked: environments, wheels, and which distribution owns a file."""
