name: auto
# null leaves the number of folds to the search
folds: null
# Any of scikit-learn's scorers. null is accuracy, or r2 for a numeric label
scoring: null
# Successive halving, for search=paper on slow models
halving: false
