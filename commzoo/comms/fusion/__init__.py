"""What agents know, and how a round of messages adds to it."""
