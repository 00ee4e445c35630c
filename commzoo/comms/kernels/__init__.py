"""All that is tuned to the CPU."""
