"""Agents that learn the state values of a policy that is given."""
