# @package _global_
# Table IV of the CI-RKM paper, with clean labels added for reference.
defaults:
  - override /search: paper

task: compare
scaling: standard
test_size: 0.3
# The papers split by row, copies or not.
keep_together: false
compare:
  title: CI-RKM with flipped training labels
  published: cirkm_noise
  splits: 3
  noise: [0, 0.05, 0.1, 0.2]
  best_fold_mean: true
  models:
    - {model: rkm, title: RKM}
    - {model: cirkm, title: CI-RKM}
    - {model: rkm, title: "RKM (our defaults)", search: auto, scaling: auto, ranked: false}
    - {model: cirkm, title: "CI-RKM (our defaults)", search: auto, scaling: auto, ranked: false}
  datasets:
    - uci:conn_bench_sonar_mines_rocks
    - uci:credit_approval
    - uci:heart_hungarian
    - uci:ilpd_indian_liver
    - uci:ionosphere
    - uci:musk_1
