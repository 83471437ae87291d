"""From files, or from nothing, to a training graph and its held-out interactions."""
