defaults:
  - _self_
  - model: auto
  - data: breast_cancer
  - weighting: none
  - solver: auto
  - search: auto
  - cluster: threads
  - compare
  - sensitivity
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# train, predict, compare, sensitivity or list
task: train
seed: 0
# How the score is estimated: holdout, cv or none. cv and none save a model of all rows
evaluate: holdout
test_size: 0.3
cv_folds: 5
cv_repeats: 3
# Groups, a repeating id and copied rows stay on one side of every split and fold
keep_together: true
# Measure what each column and view is worth
importance: true
# Add this many main reasons to each prediction
reasons: 0
# auto is the dataset's own; also standard, none, sqrt_l1 and others
scaling: auto
# For each process: auto, or a size such as 2GB
memory: auto
# cuda solves and predicts on a GPU, and needs rkmflow[cuda]
device: cpu
# The folder for what does not fit in memory; null is the system's temporary folder
scratch: null
# The model file for task=predict
model_path: null
# The folder of an interrupted run
resume: null
# Replace a finished run in hydra.run.dir
overwrite: false
# Seconds between checkpoints
checkpoint_every: 10

hydra:
  job:
    name: rkmflow
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  help:
    header: |
      rkmflow: restricted kernel machines for multiview data.

        rkmflow data=file data.path=mine.csv data.label=outcome
        rkmflow task=predict model_path=RUN/model.rkm data=file data.path=new.csv
        rkmflow task=list

      model=auto takes the machine that suits the label, and model=blend averages our machines with boosting.
      Others: logistic_rkm, mvrkm, tmvrkm, rkm or cirkm for classes, regressor for numbers, kpca or ksc for no labels.
      task=list also shows the references, such as logistic, forest and boosting, and your plugins.
