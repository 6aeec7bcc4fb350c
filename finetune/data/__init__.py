"""Read labeled examples from files and from memory, and split them into train, dev and test."""
