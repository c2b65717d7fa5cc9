"""The page, and the styles and helpers that stages draw with."""
