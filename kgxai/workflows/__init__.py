"""What the commands do, as Python calls, and the workspace that they share."""
