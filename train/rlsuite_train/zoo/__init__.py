"""RL Zoo's own train and enjoy, with our agents and envs. Importing the zoo patches Gymnasium."""
