"""Results as pages and notebook cells."""
