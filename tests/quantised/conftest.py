from tuning_fixtures import gpu, own_cache_folder, run_script  # noqa: F401
