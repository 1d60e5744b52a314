"""Cliff walking: the short way to the goal runs along the edge."""
