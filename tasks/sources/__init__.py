"""From a recipe's sources to shards."""
