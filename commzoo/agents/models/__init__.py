"""The networks of a policy: readers of what an agent knows, the actor, and its distribution over actions."""
