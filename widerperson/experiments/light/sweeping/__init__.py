"""The sweep: how it runs, its scores, what they mean, and its page."""
