from ._inputs import random_inputs as random_inputs
from ._reference import are_right as are_right
from ._reference import count_wrong as count_wrong
from ._reference import reference as reference
from ._reference_cuda import reference_program as reference_program
from ._tolerance import stored_reductions as stored_reductions
from ._undefined import can_be_undefined as can_be_undefined
from ._undefined import require_defined as require_defined
