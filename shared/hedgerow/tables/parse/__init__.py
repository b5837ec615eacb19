"""Step two of reading: from raw rows to typed cells. Start at normalise.py."""
