"""From results to numbers and figures."""
