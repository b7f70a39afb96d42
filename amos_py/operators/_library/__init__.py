"""The operators that a workload can name. Importing it does not import TVM; building one does."""

from . import _chains, _convolutions, _products, _statistics

DEFINITIONS = {
    definition.name: definition
    for family in (_products, _convolutions, _statistics, _chains)
    for definition in family.DEFINITIONS
}
