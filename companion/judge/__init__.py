"""The rubric audit."""
