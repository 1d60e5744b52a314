"""Text grids: what Racetrack, Cliff and Gridworld share."""
