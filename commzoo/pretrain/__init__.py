"""Learning without reward: sources of sets, and the training of codecs and duplicate filters on them."""
