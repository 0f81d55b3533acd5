"""Loads Delta tables. The app writes the Parquet files itself, so that memory does not grow with the table."""
