"""The shape of the likelihood alone: its peaks, its flat directions and its plateaus."""
