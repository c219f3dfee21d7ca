"""What turns a network's outputs into predictions and a loss."""
