"""PDF, Word and EPUB files to text."""
