import pytest
from rkmflow_example import Agreement, Cauchy, PairwiseRKM

from rkmflow.testing import checks


@pytest.mark.parametrize("check", checks(PairwiseRKM, Agreement, Cauchy), ids=str)
def test_conformance(check):
    check()
