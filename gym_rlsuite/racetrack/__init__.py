"""Racetrack: drive to the finish in as few steps as you can."""
