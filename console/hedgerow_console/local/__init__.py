"""The whole service on one machine: `up` and `demo`."""
