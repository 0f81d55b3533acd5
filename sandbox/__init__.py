"""Azure on loopback: real Azurite, and HTTP simulators for what cannot run here. Never deployed."""
