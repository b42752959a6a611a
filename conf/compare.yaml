# @package _global_
compare:
  # Plugin names, or mappings such as {model: rkm, title: Wide RKM, sigma: 8}.
  models: [rkm, cirkm, mvrkm, tmvrkm, svc]
  # Files, dataset names, uci:NAME, or mappings such as {path: a.csv, label: outcome}.
  # null takes the one dataset that `data` describes.
  datasets: null
  # Options for every dataset in that list, such as {label: outcome}.
  data_options: null
  # Titles of the models or datasets to keep; null keeps all.
  only: null
  # Seeded splits, the same for every model.
  splits: 3
  # Fractions of the training labels to flip.
  noise: [0]
  # accuracy, balanced_accuracy or f1
  metric: accuracy
  # The level of the significance tests.
  alpha: 0.05
  # Take the widths of search=paper as multiples of each view's scale.
  relative_sigma: false
  # Also show the best mean over the search's folds, which is optimistic.
  best_fold_mean: false
  # A published table to show beside ours: tmvrkm_uci, tmvrkm_awa, cirkm_uci or cirkm_noise.
  published: null
  title: Comparison
