# @package _global_
# Table I of the TMvRKM paper. The second view is the principal components that keep 95% of the variance.
defaults:
  - override /search: paper

task: compare
scaling: standard
test_size: 0.3
# The papers split by row, copies or not.
keep_together: false
compare:
  title: TMvRKM on the UCI and KEEL sets
  published: tmvrkm_uci
  splits: 3
  models:
    - {model: svm2k, title: SVM2K, halving: 500}
    - {model: mvtsvm, title: MvTSVM, halving: 500}
    # Its published grid is unknown. lam1 and lam2 are those of its public demo.
    - {model: mvldm, title: MVLDM, lam1: 1, lam2: 1, halving: 500}
    - {model: mvtpmsvm, title: MvTPMSVM, halving: 500}
    - {model: mvrkm, title: MvRKM}
    - {model: tmvrkm, title: TMvRKM, balanced: false}
    - {model: mvrkm, title: "MvRKM (our defaults)", search: auto, scaling: auto, ranked: false}
    - {model: tmvrkm, title: "TMvRKM (our defaults)", search: auto, scaling: auto, ranked: false}
  datasets:
    - uci:aus
    - uci:bank
    - uci:breast_cancer_wisc_diag
    - uci:breast_cancer_wisc_prog
    - uci:breast_cancer
    - uci:breast_cancer_wisc
    - uci:brwisconsin
    - uci:bupa
    # The paper also lists checkerboard_Data, whose public file is a copy of aus.
    - uci:chess_krvkp
    - uci:cleve
    - uci:cmc
    - uci:cylinder_bands
    - uci:conn_bench_sonar_mines_rocks
    - uci:fertility
    - uci:hepatitis
    - uci:hill_valley
    - uci:mammographic
    - uci:monks_3
    - uci:new-thyroid1
    - uci:oocytes_trisopterus_nucleus_2f
    - uci:oocytes_merluccius_nucleus_4d
    - uci:parkinsons
    - uci:pima
    - uci:pittsburg_bridges_T_OR_D
    - uci:ripley
    - uci:planning
