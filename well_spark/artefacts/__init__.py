"""How a stage declares what it stores, and what it works with while it runs."""
