"""The models of survival, counts and several labels give the same answers on a cluster."""

import dask.array as da
import numpy as np
import pytest
from distributed import Client

from rkmflow import CoxRKM, MultiLabelRKM, PoissonRKM
from rkmflow.testing.samples import fit_copy, sample, values_of

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


@pytest.mark.parametrize("solver", ["cg", "nystrom"])
def test_workers_that_hold_the_rows_give_the_same_model(solver):
    options = {"solver": solver, "n_centres": 40, "lam": 5}
    models = [
        CoxRKM(**options),
        PoissonRKM(**options, intervals=False),
        MultiLabelRKM(**options, probability=False),
    ]
    samples = [sample(model, 120) for model in models]
    expected = [values_of(fit_copy(model, *own), own[0]) for model, own in zip(models, samples, strict=True)]
    with Client(processes=False, n_workers=2, threads_per_worker=1, **LOOPBACK):
        for model, (views, y), values in zip(models, samples, expected, strict=True):
            chunked = [da.from_array(view, chunks=(60, -1)) for view in views]
            np.testing.assert_allclose(values_of(fit_copy(model, chunked, y), chunked), values, atol=1e-3)
