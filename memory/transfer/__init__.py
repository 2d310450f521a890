"""Importing chat histories, and exporting all that a person has here."""
