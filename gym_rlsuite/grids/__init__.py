"""Text grids: what Racetrack and Cliff share."""
