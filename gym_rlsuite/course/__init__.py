"""The small tasks of a first course, most of them from Sutton and Barto (2018)."""
