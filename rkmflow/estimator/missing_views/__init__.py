"""Training and predicting when rows lack some of their views."""
