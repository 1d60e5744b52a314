"""Showing episodes: in a window, in a GIF, and with a model's values drawn under them."""
