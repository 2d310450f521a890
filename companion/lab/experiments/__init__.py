"""Experiments that compare prompts, personas and models."""
