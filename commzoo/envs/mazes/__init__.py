"""Grids with walls: layouts, generators, sight, teams that walk in them, and mazes for one agent."""
