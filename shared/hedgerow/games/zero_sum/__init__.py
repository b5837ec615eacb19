"""Zero-sum games. `solve` is the way in."""
