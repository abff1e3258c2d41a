"""The HTML page kit and the plot theme."""
