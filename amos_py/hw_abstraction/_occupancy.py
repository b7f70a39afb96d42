"""How many blocks an SM holds at once."""

from ._devices import Device

WARP_THREADS = 32
MAX_BLOCK_THREADS = 1024
MAX_THREAD_REGISTERS = 255
_SCHEDULERS = 4  # each owns a quarter of the SM's registers
_REGISTER_STEP = 8
# These GPCs explain how many clusters of each size the driver fits on an H200. Its other SMs take only pairs.
_HOPPER_GPC_SMS, _HOPPER_SMS = (18, 18, 16, 16, 16, 16, 16, 8), 132


def blocks_per_sm(device: Device, threads: int, shared_bytes: int = 0, registers: int = 0) -> int:
    """`registers` are those of one thread. Zero means that not even one block fits."""
    if threads > MAX_BLOCK_THREADS or shared_bytes > device.shared_bytes_per_block:
        return 0
    warps = -(-threads // WARP_THREADS)
    limits = [device.blocks_per_sm, device.threads_per_sm // WARP_THREADS // warps]
    if shared_bytes:
        reserved_bytes = device.shared_bytes_per_sm - device.shared_bytes_per_block
        limits.append(device.shared_bytes_per_sm // (shared_bytes + reserved_bytes))
    if registers:
        per_warp = -(-registers // _REGISTER_STEP) * _REGISTER_STEP * WARP_THREADS
        limits.append(device.registers_per_sm // _SCHEDULERS // per_warp * _SCHEDULERS // warps)
    return min(limits)


def register_limit(device: Device, threads: int) -> int:
    """The most registers that a thread of such a block can have."""
    warps_per_scheduler = -(-threads // (WARP_THREADS * _SCHEDULERS))
    share = device.registers_per_sm // _SCHEDULERS // warps_per_scheduler // WARP_THREADS
    return min(MAX_THREAD_REGISTERS, share // _REGISTER_STEP * _REGISTER_STEP)


def sms_for_clusters(device: Device, cluster_blocks: int) -> int:
    """A cluster stays within one GPC, so large clusters leave a few SMs idle."""
    count = device.sm_count if cluster_blocks <= 2 else device.sm_count * 15 // 16 - 3
    return max(count // cluster_blocks, 1) * cluster_blocks


def sms_within_gpcs(device: Device, cluster_blocks: int) -> int:
    """This is closer than `sms_for_clusters` for the sizes that do not divide a GPC, which leave more SMs idle."""
    if cluster_blocks in (1, 2, 4, 8):
        return sms_for_clusters(device, cluster_blocks)
    filled = sum(size // cluster_blocks * cluster_blocks for size in _HOPPER_GPC_SMS)
    return max(filled * device.sm_count // _HOPPER_SMS, cluster_blocks)
