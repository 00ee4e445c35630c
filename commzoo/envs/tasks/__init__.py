"""The shipped tasks, one module each."""
