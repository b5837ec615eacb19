"""The commands' arguments and help. The work is done elsewhere."""
