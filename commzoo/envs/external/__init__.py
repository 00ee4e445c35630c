"""Other people's envs as batches of worlds."""
