"""The sink of `factotum.read`."""
