"""The worker: leases, the read-learn-commit loop, stored state and metrics."""
