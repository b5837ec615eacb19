"""Zero-sum games. Start at solve.py."""
