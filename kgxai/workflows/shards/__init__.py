"""Work shared out over a Ray cluster. It needs the extra `ray`, which is imported on first use."""
