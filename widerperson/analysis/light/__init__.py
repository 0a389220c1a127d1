"""Accuracy against light: who is chosen, and what their detections add up to."""
