# @package _global_
# Table II of the TMvRKM paper: pairs of classes from Animals with Attributes.
defaults:
  - override /search: paper

task: compare
scaling: l1_standard
test_size: 0.3
# The papers split by row, copies or not.
keep_together: false
compare:
  title: TMvRKM on Animals with Attributes
  published: tmvrkm_awa
  splits: 3
  relative_sigma: true
  models:
    - {model: svm2k, title: SVM2K}
    - {model: mvtsvm, title: MvTSVM}
    # Its published grid is unknown. lam1 and lam2 are those of its public demo.
    - {model: mvldm, title: MVLDM, lam1: 1, lam2: 1}
    - {model: mvtpmsvm, title: MvTPMSVM}
    - {model: mvrkm, title: MvRKM}
    - {model: tmvrkm, title: TMvRKM, balanced: false}
    - {model: mvrkm, title: "MvRKM (our defaults)", search: auto, scaling: auto, ranked: false}
    - {model: tmvrkm, title: "TMvRKM (our defaults)", search: auto, scaling: auto, ranked: false}
  data_options: {data: awa, views: [surf, phog], per_class: 240, url: null}
  datasets:
    - classes: [Chimpanzee, Leopard]
    - classes: [Chimpanzee, Persian cat]
    - classes: [Giant panda, Humpback whale]
    - classes: [Giant panda, Persian cat]
    - classes: [Giant panda, Raccoon]
    - classes: [Hippopotamus, Raccoon]
    - classes: [Hippopotamus, Rat]
    - classes: [Humpback whale, Raccoon]
    - classes: [Humpback whale, Rat]
    - classes: [Humpback whale, Seal]
    - classes: [Leopard, Hippopotamus]
    - classes: [Leopard, Persian cat]
    - classes: [Leopard, Humpback whale]
    - classes: [Leopard, Pig]
    - classes: [Leopard, Rat]
    - classes: [Leopard, Seal]
    - classes: [Persian cat, Humpback whale]
    - classes: [Persian cat, Hippopotamus]
    - classes: [Persian cat, Pig]
    - classes: [Persian cat, Raccoon]
    - classes: [Persian cat, Rat]
    - classes: [Pig, Humpback whale]
    - classes: [Pig, Raccoon]
    - classes: [Pig, Rat]
    - classes: [Raccoon, Rat]
    - classes: [Raccoon, Seal]
    - classes: [Rat, Seal]
