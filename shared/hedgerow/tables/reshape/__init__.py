"""Step three: from cells, wide or long, to the arrays of a table."""
