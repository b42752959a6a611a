name: adaptive
tol: 1.0e-6
max_iter: 1000
