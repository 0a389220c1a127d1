"""The RAW frames behind a dataset's images: finding, slicing and darkening them."""
