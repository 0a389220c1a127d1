"""Scoring submissions against held-out annotations, and ranking them."""
