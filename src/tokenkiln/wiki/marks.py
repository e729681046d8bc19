"""What the cleaner's passes leave for one another: characters that XML, so no page, can hold."""

OPEN, CLOSE = "\x01", "\x02"
"""Around the number of a text that is set aside, safe from every pass."""
HOLE = "\x03"
"""Where something was removed, so that the punctuation around it can be mended."""
BREAK = "\x04"
"""A line break that doesn't begin a new line of wikitext."""
