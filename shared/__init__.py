"""Factotum's application package."""

VERSION = "0.1.0"
