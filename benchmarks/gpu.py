"""device=cuda beside the CPU, dense PyTorch and GPyTorch: MvRKM on synthetic rows, all in float64.

Needs CuPy, torch and gpytorch. Each contender first warms up on 5,000 rows.
"""

import gpytorch
import numpy as np
import torch

import workloads
from harness import show, timed
from rkmflow import MvRKM

SIGMA = 2.0


def ours(views, y, **params):
    model = MvRKM(sigma=SIGMA, **params).fit(views, y)
    return {"iterations": model.n_iter_, "residual": model.reports_[0].residual}


def _residual(product, targets):
    return {"residual": float((targets - product).norm() / targets.norm())}


def dense_torch(views, y):
    K, targets = 0, torch.tensor(2.0 * y - 1, device="cuda")[:, None]
    for view in views:
        x = torch.tensor(view, device="cuda")
        K = torch.cdist(x, x).square_().mul_(-0.5 / SIGMA**2).exp_().add_(K)
    K.diagonal().add_(1)
    alpha = torch.cholesky_solve(targets, torch.linalg.cholesky(K))
    return _residual(K @ alpha, targets)


def gpytorch_cg(views, y):
    """Preconditioned CG on the evaluated kernel."""
    targets, K = torch.tensor(2.0 * y - 1, device="cuda")[:, None], 0
    kernel = gpytorch.kernels.RBFKernel().double().cuda()
    kernel.lengthscale = SIGMA
    settings = gpytorch.settings
    with torch.no_grad(), settings.cg_tolerance(1e-6), settings.max_preconditioner_size(100):
        for view in views:
            K = kernel(torch.tensor(view, device="cuda")).to_dense().add_(K)
        system = gpytorch.add_diagonal(K, torch.ones(1, dtype=torch.float64, device="cuda"))
        alpha = system.solve(targets)
        return _residual(K @ alpha + alpha, targets)


def report(title, contender, views, y, **params):
    try:
        contender([view[:5000] for view in views], y[:5000], **params)
        figures, seconds = timed(lambda: contender(views, y, **params))
        show(f"{len(y):,} rows: {title}", {"seconds": seconds} | figures)
    except torch.OutOfMemoryError:
        print(f"  {len(y):,} rows: {title} ran out of GPU memory")
    torch.cuda.empty_cache()


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), f"NumPy {np.__version__}, torch {torch.__version__}")
    for n in (20_000, 50_000, 100_000, 300_000):
        data = workloads.synthetic(n)
        report("cuda", ours, *data, device="cuda")
        if n <= 100_000:
            report("cpu", ours, *data)
            report("dense PyTorch", dense_torch, *data)
            report("GPyTorch", gpytorch_cg, *data)
    data = workloads.synthetic(2_000_000)
    for device in ("cuda", "cpu"):
        report(f"Nystrom, {device}", ours, *data, solver="nystrom", device=device)
