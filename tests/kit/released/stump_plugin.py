"""A plugin for release 0.1.0, after the upgrade step: it has given up the names that the base classes use."""

from typing import ClassVar

import numpy as np

from rkmflow import KernelClassifier, hookimpl


class Stump(KernelClassifier):
    cut: float = 2.5
    rising: bool = True
    slopes: tuple = (1, 2)

    renamed: ClassVar[dict[str, str]] = {
        "threshold": "cut",
        "positive": "rising",
        "kernel_params": "slopes",
        "threshold_": "cut_",
        "positive_": "sign_",
        "view_models_": "gains_",
    }

    def learn(self, data):
        self.cut_ = float(np.median(data.take()[0][:, 0])) + self.cut / 10
        self.boundary_, self.sign_ = sum(self.slopes), 1 if self.rising else -1
        self.gains_ = self.view_means_ = [0.5]

    def decide(self, views):
        return self.sign_ * self.boundary_ * (views[0][:, 0] - self.cut_) * self.gains_[0]


@hookimpl
def rkmflow_models():
    return {"stump": Stump}
