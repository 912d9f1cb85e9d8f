"""What a pre-trained model has learned."""
