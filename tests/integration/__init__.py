"""The product on real servers and workers."""
