"""The `rlsuite` command, presets, sweeps and studies."""
