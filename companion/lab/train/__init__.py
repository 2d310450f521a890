"""`companion lab train`: learning from practice conversations, after SOTOPIA-π (Wang et al. 2024)."""
