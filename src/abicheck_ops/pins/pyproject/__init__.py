"""What a project asks for in its pyproject.toml, before any tool has locked it.

project.py has the model. standard.py fills it from the tables that every tool reads, and uv.py,
poetry.py and pdm.py from each tool's own. reading.py puts them together.
"""
