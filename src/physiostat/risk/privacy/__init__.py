"""Synthetic rows with differential privacy, as the background of SHAP values."""
