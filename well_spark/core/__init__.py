"""What every layer uses: errors, format versions, and the provenance of features."""
