"""Collect yellow bananas and avoid blue ones, by rays or by pixels."""
