name: nystrom
tol: 1.0e-6
max_iter: 1000
n_centres: 2000
