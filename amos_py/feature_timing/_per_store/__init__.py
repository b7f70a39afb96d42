"""`per-store`: Ansor's kind of features, from the lowered program. Importing it imports TVM."""

from ._extractor import PerStoreExtractor

__all__ = ["PerStoreExtractor"]
