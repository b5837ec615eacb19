"""What people touch: the command line, `up` and `demo`."""
