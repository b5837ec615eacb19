"""The forms in which state is stored."""
