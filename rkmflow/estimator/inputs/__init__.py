"""What a model is given: views, labels and weights, checked and stored."""
