"""General-sum games. `game` is the way in."""
