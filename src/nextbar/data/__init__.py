"""Files to one tidy table; calendars."""
