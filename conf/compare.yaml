# @package _global_
compare:
  # Plugin names, or mappings such as {model: rkm, title: Wide RKM, sigma: 8}.
  # auto is the kernel machines and scikit-learn's references that suit the label; null takes `model`.
  models: auto
  # Files, dataset names, uci:NAME, or mappings such as {path: a.csv, label: outcome}.
  # null takes the one dataset that `data` describes.
  datasets: null
  # Options for every dataset in that list, such as {label: outcome}.
  data_options: null
  # Titles of the models or datasets to keep; null keeps all.
  only: null
  # Seeded splits, the same for every model. evaluate=cv takes cv_folds and cv_repeats instead.
  splits: 3
  # Fractions of the training labels to flip.
  noise: [0]
  # auto (accuracy or r2), balanced_accuracy, f1, auc, log_loss, rmse, mae or any scikit-learn scorer.
  metric: auto
  # The level of the significance tests.
  alpha: 0.05
  # Take the widths of search=paper as multiples of each view's scale.
  relative_sigma: false
  # Also show the best mean over the search's folds, which is optimistic.
  best_fold_mean: false
  # A published table to show beside ours: tmvrkm_uci, tmvrkm_awa, cirkm_uci or cirkm_noise.
  published: null
  title: Comparison
