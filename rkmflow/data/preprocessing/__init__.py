"""From views as they were read to the numbers that a model takes."""

from rkmflow.data.preprocessing.preprocessor import Preprocessor

__all__ = ["Preprocessor"]
