from typing import Any

from rkmflow.data.dataset import Dataset
from rkmflow.data.readers import read_dataset
from rkmflow.errors import (
    BudgetError,
    ClusterError,
    DriftWarning,
    InputError,
    ModelFileError,
    PluginError,
    RKMFlowError,
    StorageError,
)
from rkmflow.estimator.adapter import from_sklearn
from rkmflow.estimator.bordered import BorderedClassifier, BorderedModel, BorderedRegressor
from rkmflow.estimator.classifier import Classifier
from rkmflow.estimator.clusterer import KernelClusterer
from rkmflow.estimator.confidence.held_out import HeldOut
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.views import Views
from rkmflow.estimator.kernel import KernelClassifier, KernelModel, KernelRegressor
from rkmflow.estimator.model import Model
from rkmflow.estimator.multilabel import MultiLabelClassifier
from rkmflow.estimator.regressor import Regressor
from rkmflow.estimator.reweighted import ReweightedClassifier, ReweightedModel, ReweightedRegressor
from rkmflow.estimator.solving.problem import Problem, Weighting
from rkmflow.estimator.space import Ladder, Space
from rkmflow.estimator.survival import SurvivalModel
from rkmflow.estimator.target import (
    ClassTarget,
    CountTarget,
    LabelsTarget,
    NoTarget,
    NumberTarget,
    SurvivalTarget,
    Target,
)
from rkmflow.estimator.transformer import KernelTransformer
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.hookspecs import hookimpl
from rkmflow.kernels.base import CompositeKernel, Kernel
from rkmflow.kernels.builtin import RBF, Chi2, Laplacian, Linear, Matern, Polynomial
from rkmflow.kernels.distance import DistanceKernel
from rkmflow.kernels.jit import jit
from rkmflow.kernels.precomputed import Precomputed
from rkmflow.learning.kernel import Learned
from rkmflow.learning.likelihood import Bernoulli, Likelihood
from rkmflow.modelfile import load
from rkmflow.operator.base import Operator
from rkmflow.parameters import BOOLEAN, NON_NEGATIVE, POSITIVE, Rule, integer, one_of
from rkmflow.registry import plugins
from rkmflow.rows.blocks import Block, Matrix, ViewSummary, dense
from rkmflow.search.auto import Auto
from rkmflow.search.blend import Blend, BlendRegressor
from rkmflow.search.estimator import RKMSearchCV
from rkmflow.solvers.checkpoint import checkpoints
from rkmflow.solvers.eigen import Eigenproblem
from rkmflow.solvers.system import BorderedSystem, KernelSum, Solution, SolveReport
from rkmflow.workflow.comparison.compare import compare
from rkmflow.workflow.comparison.result import ComparisonResult
from rkmflow.workflow.run import Run
from rkmflow.workflow.train import train
from rkmflow_references import RidgeCox
from rkmflow_rkm import CoxRKM, MultiLabelRKM, PoissonRKM

__version__: str
__all__ = [
    "BOOLEAN",
    "NON_NEGATIVE",
    "POSITIVE",
    "RBF",
    "Auto",
    "Bernoulli",
    "Blend",
    "BlendRegressor",
    "Block",
    "BorderedClassifier",
    "BorderedModel",
    "BorderedRegressor",
    "BorderedSystem",
    "BudgetError",
    "Chi2",
    "ClassTarget",
    "Classifier",
    "ClusterError",
    "ComparisonResult",
    "CompositeKernel",
    "CountTarget",
    "CoxRKM",
    "Dataset",
    "DistanceKernel",
    "DriftWarning",
    "Eigenproblem",
    "HeldOut",
    "InputError",
    "Kernel",
    "KernelClassifier",
    "KernelClusterer",
    "KernelModel",
    "KernelRegressor",
    "KernelSum",
    "KernelTransformer",
    "LabelsTarget",
    "Ladder",
    "Laplacian",
    "Learned",
    "Likelihood",
    "Linear",
    "Matern",
    "Matrix",
    "Model",
    "ModelFileError",
    "MultiLabelClassifier",
    "MultiLabelRKM",
    "NoTarget",
    "NumberTarget",
    "Operator",
    "PluginError",
    "PoissonRKM",
    "Polynomial",
    "Precomputed",
    "PreparedModel",
    "Problem",
    "RKMFlowError",
    "RKMSearchCV",
    "Regressor",
    "ReweightedClassifier",
    "ReweightedModel",
    "ReweightedRegressor",
    "RidgeCox",
    "Rule",
    "Run",
    "Solution",
    "SolveReport",
    "Space",
    "StorageError",
    "SurvivalModel",
    "SurvivalTarget",
    "Target",
    "TrainingData",
    "ViewSummary",
    "Views",
    "Weighting",
    "checkpoints",
    "compare",
    "dense",
    "from_sklearn",
    "hookimpl",
    "integer",
    "jit",
    "load",
    "one_of",
    "plugins",
    "read_dataset",
    "train",
]

def __getattr__(name: str) -> Any: ...
