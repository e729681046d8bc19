"""Which files a source stands for."""
