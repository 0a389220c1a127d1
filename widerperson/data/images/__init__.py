"""Pixels from picture files and videos."""
