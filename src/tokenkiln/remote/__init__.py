"""Files on hubs, buckets and web servers."""
