"""What ncu counted."""

from typing import Any

from ._terminal import figure, print_facts


def print_kernel_profile(profile: dict[str, Any]) -> None:
    print(f"{profile['workload']} in {profile['dtype']} on {profile['device']}, with {profile['intrinsic']}")
    for kernel in profile["kernels"]:
        shown = {key: figure(value, ".1f") for key, value in kernel.items() if key != "name"}
        conflicts, wavefronts = (
            figure(kernel[key], ".0f") for key in ("bank_conflicts", "shared_wavefronts")
        )
        print(f"\n{kernel['name']}")
        print_facts(
            [
                ("duration", f"{shown['duration_us']} us"),
                ("Tensor Cores", f"active in {shown['tensor_core_percent']}% of the cycles"),
                ("DRAM", f"{shown['dram_gb_per_second']} GB/s, {shown['dram_percent']}% of the peak"),
                ("L2", f"{shown['l2_percent']}% of the peak"),
                (
                    "occupancy",
                    f"{shown['occupancy_percent']}%, of {shown['occupancy_limit_percent']}% possible",
                ),
                ("bank conflicts", f"{conflicts} in {wavefronts} wavefronts of shared memory"),
            ]
        )
    print(f"\nncu times one launch alone, with empty caches. Tuning measured {profile['latency_us']:.2f} us.")
