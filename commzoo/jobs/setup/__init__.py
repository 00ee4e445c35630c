"""What the commands share: options, finding what they name, and putting teams together."""
