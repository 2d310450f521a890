"""Load and fault trials of the whole service, with a scripted model."""
