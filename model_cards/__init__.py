"""Plain data in, cards out."""
