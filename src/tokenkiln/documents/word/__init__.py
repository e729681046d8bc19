"""Word files to HTML, which becomes text as a whole page does."""
