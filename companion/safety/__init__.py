"""Risk and the crisis protocol."""
