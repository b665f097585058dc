"""pool: from keyframes to one vector an item."""
