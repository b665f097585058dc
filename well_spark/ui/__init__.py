"""The two pages: the report, and the review."""
