"""Callbacks for any SB3 algorithm, which keep ours on the fused loop."""
