"""General-sum games. Start at game.py."""
