"""A plugin for release 0.1.0, whose names the base classes have since come to use."""

import numpy as np

from rkmflow import KernelClassifier, hookimpl


class Stump(KernelClassifier):
    threshold: float = 2.5
    positive: bool = True
    kernel_params: tuple = (1, 2)

    def calibrate(self, column):
        return float(np.median(column)) + self.threshold / 10

    def learn(self, data):
        self.threshold_ = self.calibrate(data.take()[0][:, 0])
        self.boundary_, self.positive_ = sum(self.kernel_params), 1 if self.positive else -1
        self.view_models_ = self.view_means_ = [0.5]

    def decide(self, views):
        return self.positive_ * self.boundary_ * (views[0][:, 0] - self.threshold_) * self.view_models_[0]


@hookimpl
def rkmflow_models():
    return {"stump": Stump}
