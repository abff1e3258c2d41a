"""The local web app and the risk calculator: thin shells over the areas."""
