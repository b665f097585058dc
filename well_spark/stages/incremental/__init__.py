"""What an incremental run may keep, and what it must make again."""
