"""Learning a kernel's scales and weights from a sample of the training rows."""
