"""Languages, tasks and references, and the datasets built from them. Nothing here imports torch."""
