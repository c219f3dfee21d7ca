"""The classical models, which the networks are blended with and tested against."""
