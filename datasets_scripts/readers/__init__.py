"""Reading the user's tables and texts, from files or from the Hub."""
