"""Reads what a Dockerfile installs. Nothing is ever run.

instructions.py splits the file, and build.py follows it into the Stages of stage.py. script.py
follows the shell of each RUN, and hands every program to programs.py, which passes the installers
on to pip_commands.py and conda_commands.py. files.py finds what a path was copied from, and
copies.py carries environments from one stage to another. locks.py chooses which to check.
"""
