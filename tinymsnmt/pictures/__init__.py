"""Showing attention: between words, as a page or a figure, and as a dictionary."""
