"""Review text. It needs the extra `text`, whose libraries are imported on first use."""
