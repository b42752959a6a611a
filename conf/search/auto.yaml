name: auto
# null leaves the number of folds to the search
folds: null
# Any of scikit-learn's scorers
scoring: accuracy
# Successive halving, for search=paper on slow models
halving: false
