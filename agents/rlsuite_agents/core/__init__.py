"""What every agent shares: seeds, settings, schedules, logging and `learn()`."""
