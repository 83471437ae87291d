"""What every model and workflow shares: protocols, reasons, ranking and the training loop."""
