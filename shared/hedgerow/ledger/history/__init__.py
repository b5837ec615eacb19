"""Rounds that are no longer open."""
