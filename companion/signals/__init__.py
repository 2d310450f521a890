"""The encoder and the taggers trained on it."""
