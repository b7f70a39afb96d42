"""Recorded spaces: schedules with their latencies, in files that need no GPU, TVM or generator to read.

    recorded = load_space(name)             # one of shipped_names(), or a file
    recorded.space                          # a Space whose solutions are the recorded points
    for config, point in recorded.points.items():
        point.latency_us, point.failure     # what its trial gave
        point.predicted_us, point.features  # the analytic model's view at the time
    recorded.settled_us                     # the best estimate of each passing point's latency
    recorded.origin.latency_source          # "measured", or "predicted" if recorded on a model device

For plans, `tuning._recorded_generator.RecordedGenerator(recorded).planning` is today's CUDAScheduleGenerator
of the same points. It raises InputError if the generator has changed since.
"""

from ._file import load_space as load_space
from ._file import save_space as save_space
from ._file import shipped_names as shipped_names
from ._space import RecordedSpace as RecordedSpace
