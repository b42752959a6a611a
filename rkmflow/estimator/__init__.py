"""The base classes of models, and the checking and storing of what they are given."""
