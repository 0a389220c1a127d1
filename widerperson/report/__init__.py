"""What people look at: tables, figures, pictures, and the pages that hold them."""
