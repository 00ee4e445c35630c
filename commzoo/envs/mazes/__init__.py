"""Mazes for one agent, and their exact decision processes."""
