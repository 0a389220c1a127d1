"""The sweep: how it runs, its scores, and its page."""
