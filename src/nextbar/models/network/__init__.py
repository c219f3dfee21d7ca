"""The recurrent networks: an ensemble, the linear mean beside it, and their training."""
