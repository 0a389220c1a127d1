"""Building and hosting a benchmark: choosing photos, annotating them, and ranking detectors."""
