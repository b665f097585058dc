"""The stages of a run. Each reads its inputs, calls the library, and stores the result for the next run."""
