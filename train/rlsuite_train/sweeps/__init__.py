"""Many runs of many agents: planning them, running them, and what they show."""
