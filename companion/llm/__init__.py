"""Chat models, the embedded engine, and who gets the model next."""
