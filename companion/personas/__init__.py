"""Persona files, their versions, and character cards."""
