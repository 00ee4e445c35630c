"""Grids with walls: layouts, generators, sight and walking, for teams and single agents alike."""
