"""Tasks and observations, with memory, horizons and destinations. Nothing here reads or writes a file."""
