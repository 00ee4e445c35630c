"""A run's folder: its config, metrics and curves. It knows nothing of what was run."""
