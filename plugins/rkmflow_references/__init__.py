"""scikit-learn's models, as references to compare with."""
