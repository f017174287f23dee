"""From evidence to causes, findings and fixes."""
