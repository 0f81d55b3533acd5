"""What every kind of table shares: the meaning of each setting, the checks, and the order of the steps."""
