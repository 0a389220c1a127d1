"""Caltech-USA: its layout, its two kinds of annotations, and its result folders."""
