"""What people look at: tables, figures, pictures, and the pages that hold them."""

from widerperson.report.page import Figure, Page, Section
from widerperson.report.table import INTERVAL, Cell, Mean, Table

__all__ = ["INTERVAL", "Cell", "Figure", "Mean", "Page", "Section", "Table"]
