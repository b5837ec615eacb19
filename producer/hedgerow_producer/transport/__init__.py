"""Reaching Redis: URLs, connections, clusters and key names."""
