"""Hierarchical agents: a manager picks a skill and its target, and learned skills do the moving."""
