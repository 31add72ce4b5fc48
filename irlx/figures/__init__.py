"""Tables to pictures. No statistics are computed here."""
