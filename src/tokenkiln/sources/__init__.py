"""From files of any format to shards: runs of rows, cut by content."""
