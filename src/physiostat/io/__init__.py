"""Files in and out: tables, signals, units and saved models."""
