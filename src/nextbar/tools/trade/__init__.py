"""Trading on past forecasts: positions, accounts and their record."""
