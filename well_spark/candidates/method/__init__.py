"""The maximum margin set method, on arrays."""
