"""Persona files and their versions."""
