"""What passes between agents: who sends what, its bytes, and the links and channel that carry them."""
