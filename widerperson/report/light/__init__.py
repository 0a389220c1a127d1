"""The tables, figures and pages of the illumination studies."""
