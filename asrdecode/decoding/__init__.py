"""From clips to results: batches, searches, passes, long recordings and streams."""
