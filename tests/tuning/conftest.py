from simulated_clock import clock, slow_finals  # noqa: F401
from tuning_fixtures import gpu, own_cache_folder, small_space  # noqa: F401
