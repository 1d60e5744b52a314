"""Temporal-difference learning, written once for tables and for linear features."""
