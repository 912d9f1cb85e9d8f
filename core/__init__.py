"""What does a transformer gain from pre-training on data with structure but no meaning?"""

from importlib.metadata import version

__version__ = version("prelingual")
