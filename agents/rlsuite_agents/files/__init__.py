"""Model and buffer files: atomic, versioned and free of pickle."""
