"""Videos as bags of timed segments."""
