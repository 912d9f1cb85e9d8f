"""The rows that pre-training reads: drawn from a language, built, mixed, or cut from natural text."""
