"""One folder for each job that is built on the API."""
