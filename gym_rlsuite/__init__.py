"""Gymnasium environments with exact answers."""
