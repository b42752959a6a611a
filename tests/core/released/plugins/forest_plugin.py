"""A plugin in one file:  RKMFLOW_PLUGINS=examples/forest_plugin.py rkmflow model=forest"""

from sklearn.ensemble import RandomForestClassifier

from rkmflow import Classifier, from_sklearn, hookimpl

Forest = from_sklearn(RandomForestClassifier(n_estimators=50), grid={"min_samples_leaf": [1, 5]})


@hookimpl
def rkmflow_models() -> dict[str, type[Classifier]]:
    return {"forest": Forest}
