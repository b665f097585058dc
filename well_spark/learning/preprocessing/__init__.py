"""What is learned once for all concepts, from a bounded sample of the training items."""
