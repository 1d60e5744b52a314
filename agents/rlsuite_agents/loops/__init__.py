"""The stepped and the fused loop, which feed the same learner the same numbers."""
