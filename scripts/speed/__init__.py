"""Every public call and command, timed on a small and a large input."""
