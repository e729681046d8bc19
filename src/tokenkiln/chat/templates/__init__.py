"""Chat templates: finding one, rendering with it, and learning what it can express."""
