"""Figures, drawn without pyplot or a display."""
