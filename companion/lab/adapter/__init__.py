"""`companion lab adapter`: rebuilds the LoRA adapter that teaches the default model to talk like a friend."""
