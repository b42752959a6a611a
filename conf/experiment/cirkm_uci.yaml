# @package _global_
# Table I of the CI-RKM paper.
defaults:
  - override /search: paper

task: compare
scaling: standard
test_size: 0.3
# The papers split by row, copies or not.
keep_together: false
compare:
  title: CI-RKM on the UCI sets
  published: cirkm_uci
  splits: 3
  best_fold_mean: true
  models:
    - {model: rkm, title: RKM}
    - {model: elm, title: RVFLwoDL}
    - {model: rvfl, title: RVFL}
    - {model: ifrvfl, title: IF-RVFL}
    # With tanh, which is odd, this network has next to no bias term and fails on uneven classes.
    - {model: nfrvfl, title: NF-RVFL, activation: sigmoid}
    - {model: cirkm, title: CI-RKM}
    - {model: rkm, title: "RKM (our defaults)", search: auto, scaling: auto, ranked: false}
    - {model: cirkm, title: "CI-RKM (our defaults)", search: auto, scaling: auto, ranked: false}
  datasets:
    - uci:bank
    - uci:blood
    - uci:breast_cancer_wisc
    - uci:breast_cancer_wisc_prog
    - uci:chess_krvkp
    - data: uci
      name: congressional_voting
      note: Damaged in the public collection. Yes and no have one code, so the features only mark missing votes.
    - uci:conn_bench_sonar_mines_rocks
    - uci:cylinder_bands
    - uci:echocardiogram
    - uci:fertility
    - uci:haberman_survival
    - uci:heart_hungarian
    - uci:mammographic
    - uci:monks_2
    - uci:monks_3
    - uci:musk_1
    - uci:oocytes_trisopterus_nucleus_2f
    - uci:parkinsons
    - uci:pima
    - uci:pittsburg_bridges_T_OR_D
    - uci:planning
    - uci:spectf
    - uci:statlog_heart
    - uci:tic_tac_toe
    - uci:titanic
    - uci:vertebral_column_2clases
