"""Questions to a finished output: search, its index, export and duplicates."""
