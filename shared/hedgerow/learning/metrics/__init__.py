"""The sums behind scores, verdicts and charts."""
