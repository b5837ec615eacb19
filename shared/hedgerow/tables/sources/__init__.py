"""Step one of reading: from a file of any format to raw rows. Start at detect.py."""
