"""Makes one task's figures from those of its partitions. Each merge leaves a lone part as it is."""
