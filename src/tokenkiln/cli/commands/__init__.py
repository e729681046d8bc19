"""Each module adds commands in `register(app)`, and imports what is slow only inside them."""
