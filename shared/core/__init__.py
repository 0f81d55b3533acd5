"""What every other package builds on: settings, errors, credentials, HTTP and the deadline."""
