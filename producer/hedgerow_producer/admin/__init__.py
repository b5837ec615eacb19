"""Looking after tasks: status, health, snapshots and export."""
