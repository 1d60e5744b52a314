"""DQN with double Q and prioritized replay, and Rainbow, on a torch and a dense back end."""
