"""The classical models, which the networks are combined with and tested against."""
