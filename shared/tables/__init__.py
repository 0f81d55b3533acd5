"""Records to columns, and columns to file formats."""
