"""Learning from reward: models, the algorithms that train them, and teams that play them."""
