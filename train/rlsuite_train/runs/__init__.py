"""One training run and the folder that holds it."""
