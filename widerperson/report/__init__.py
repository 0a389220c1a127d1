"""What people look at: tables, figures, pictures, and the pages that hold them."""

from widerperson.report.page import Figure, Page, Section
from widerperson.report.table import INTERVAL, Cell, Table

__all__ = ["INTERVAL", "Cell", "Figure", "Page", "Section", "Table"]
