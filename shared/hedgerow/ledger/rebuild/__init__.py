"""Relearns a live task under other settings."""
