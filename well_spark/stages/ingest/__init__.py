"""Brings in media files, takedown lists and the user's tables of labels."""
