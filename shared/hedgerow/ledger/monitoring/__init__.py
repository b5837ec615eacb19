"""What a worker watches for alerts, read from the history at each commit."""
