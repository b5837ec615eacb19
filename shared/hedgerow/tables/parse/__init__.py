"""Step two: from raw rows to typed cells, by the role of each column."""
