"""Models that users write: formulas, and parameters that each say what they vary by."""
