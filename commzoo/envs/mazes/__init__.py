"""Grids with walls: text layouts, generators, lines of sight, and agents that walk in them."""
