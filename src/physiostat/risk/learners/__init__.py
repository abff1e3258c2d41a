"""The six algorithms: what is tuned in each, and how it is fitted."""
