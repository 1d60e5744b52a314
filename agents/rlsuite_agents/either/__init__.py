"""The agents that take a table or linear features alike."""
