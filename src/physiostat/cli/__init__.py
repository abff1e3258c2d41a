"""The command line: a thin shell over the areas, which it imports only to run them."""
