"""This module counts GPUs and other accelerators. No weight changes these counts."""

import re
from collections.abc import Iterable
from functools import lru_cache

_DEVICE = re.compile(
    r"[gt]pu|.*/(v?gpu|tpu|gpu\.shared|mig-.+)|gpu\.intel\.com/(i915|xe)|habana\.ai/gaudi"
    r"|aws\.amazon\.com/neuron(device|core)?|huawei\.com/Ascend\w+"
)


@lru_cache(maxsize=1024)
def devices_per_amount(resource: str) -> float:
    """A GPU, a MIG device or another accelerator is 1. CPU, memory, network cards and the rest are 0."""
    return 0.001 if resource.endswith("/gpu-milli") else float(bool(_DEVICE.fullmatch(resource)))


def devices_in(amounts: Iterable[tuple[str, int]]) -> float:
    """Count the devices among pairs of a resource and an amount."""
    return sum([amount * devices_per_amount(resource) for resource, amount in amounts], 0.0)
