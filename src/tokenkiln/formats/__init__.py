"""Output formats. Each is a module, named as in a recipe, that satisfies `export.Format`."""
