"""Questions: which to ask, for a fit or in a conversation."""
