"""Learning a kernel's scales and weights from a sample of the training rows."""

from rkmflow.hookspecs import hookimpl


@hookimpl
def rkmflow_kernels() -> dict[str, type]:
    from rkmflow.learning.kernel import Learned

    return {"learned": Learned}
