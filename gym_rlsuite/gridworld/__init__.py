"""Gridworlds from a text map, and the named ones of the textbooks."""
