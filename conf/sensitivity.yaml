# @package _global_
sensitivity:
  # The heat map's two parameters. Values of null are the model's own search=paper values.
  rows: eta
  row_values: null
  columns: sigma
  column_values: null
  # As under `compare`; null takes what `model` and `data` describe.
  models: null
  datasets: null
  data_options: null
  splits: 3
