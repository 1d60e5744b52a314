"""Agents whose values are linear in features of the observation. Some take a table too."""
