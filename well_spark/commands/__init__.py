"""The commands that do more than run stages, and the lines that commands print."""
