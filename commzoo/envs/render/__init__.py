"""Pictures and animations of worlds, with or without a display."""
