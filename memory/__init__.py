"""Each person's private, searchable history."""
