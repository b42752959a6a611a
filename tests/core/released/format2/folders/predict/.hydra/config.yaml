task: predict
seed: 0
evaluate: holdout
test_size: 0.3
cv_folds: 5
cv_repeats: 3
keep_together: true
importance: true
reasons: 0
scaling: auto
memory: auto
scratch: null
model_path: train/model.rkm
resume: null
overwrite: false
checkpoint_every: 10
model:
  plugin: mvrkm
  class_weight: null
  probability: false
  positive: null
  threshold: null
  kernel: rbf
  kernel_params: null
  sigma: scale
  sigma_factor: 1.0
  degree: 3
  coef0: 1.0
  view_weights: null
  eta: 1.0
  lam: 1.0
data:
  plugin: file
  path: table.csv
  labels: null
  label: null
  views: null
  id: null
  test: null
  test_labels: null
  drop: null
  categorical: null
  missing: null
  transpose: null
  sheet: null
  header: null
  skip_rows: null
  delimiter: null
  decimal: null
  encoding: utf-8
  scaling: auto
  groups: null
  target: auto
  default_missing: true
weighting:
  plugin: null
solver:
  name: auto
  tol: 1.0e-06
  max_iter: 1000
search:
  name: auto
  folds: null
  scoring: null
  halving: false
cluster:
  name: threads
  threads: null
compare:
  models: auto
  datasets: null
  data_options: null
  only: null
  splits: 3
  noise:
  - 0
  metric: auto
  alpha: 0.05
  relative_sigma: false
  best_fold_mean: false
  published: null
  title: Comparison
sensitivity:
  rows: eta
  row_values: null
  columns: sigma
  column_values: null
  models: null
  datasets: null
  data_options: null
  splits: 3
