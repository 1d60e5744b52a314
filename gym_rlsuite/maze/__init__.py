"""A random winding corridor, with four moves or continuous ones."""
