"""The compiled batch: it runs a task's rules over many worlds, and adds sensing, links and resets."""
