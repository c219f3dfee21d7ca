"""When bars come: their frequency, trading days and future times."""
