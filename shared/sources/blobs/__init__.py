"""Listing Blob Storage."""
