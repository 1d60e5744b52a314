"""Callbacks for any SB3 algorithm."""
