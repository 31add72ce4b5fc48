"""What a fit is used for: to predict, to be checked, and to be scored."""
