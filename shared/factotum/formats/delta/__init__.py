"""Reads and extends the log of a Delta table, and reads its files."""
