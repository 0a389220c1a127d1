"""Drawing boxes on photos in a browser, reviewing them, and exporting them as a dataset."""
