"""Publishing datasets, models and studies on the Hugging Face Hub."""
