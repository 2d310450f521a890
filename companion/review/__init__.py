"""The review queue and operators' ratings."""
