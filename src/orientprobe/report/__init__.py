"""Tables in, figures and a page out."""
