"""How sure a fitted model is: held-out values, and the probabilities and thresholds that they give."""
