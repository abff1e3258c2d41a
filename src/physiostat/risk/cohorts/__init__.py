"""The propofol cohort, from a hospital's event tables."""
