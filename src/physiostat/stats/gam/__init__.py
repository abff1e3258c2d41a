"""Gaussian additive models: splines, terms, REML and prediction."""
