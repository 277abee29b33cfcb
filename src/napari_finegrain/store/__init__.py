"""Review folders: the one place that saves and opens them."""
