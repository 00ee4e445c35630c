"""What makes the agents of a batch or a ParallelEnv communicate, and the oracle that bounds them."""
