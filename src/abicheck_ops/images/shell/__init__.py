"""Reads the shell scripts that an image starts with. Nothing is ever run.

parser.py makes a tree of nodes.py, and commands.py follows it from one State to the next.
words.py, programs.py and conda.py say what a command's parts do, and call back through reader.py.
"""
