"""Learning from reward: readers of what an agent knows, policies, PPO and evaluation."""
