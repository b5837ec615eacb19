"""Step one: from a file of any format to raw rows."""
