"""The GPU kernel of dynamic time warping, in Triton. `dtw_compiled` describes the table that it fills.

Each thread takes one candidate, and keeps the table's latest row in its own column of a scratch array.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from rul_predictors.kernels.compiling import give_triton_a_folder

BLOCK = 128  # The candidates of one job: one for each thread of a program's 4 warps.
PROGRAMS = 2048  # Each program works through many jobs, which bounds the scratch memory.

give_triton_a_folder()  # This module is imported only when the kernel is first needed.


# Triton reads annotations as part of the kernel's signature, so only its own may appear here.
@triton.jit
def _scan(  # type: ignore[no-untyped-def]
    queries,  # (Q, sensors, query_points)
    candidates,  # (sensors, points, N)
    weights,  # (Q, N, sensors), with the three strides below
    distances,  # (Q, N)
    scratch,  # (programs, points, block)
    query_count,
    candidate_count,
    query_stride,
    candidate_stride,
    sensor_stride,
    sensors: tl.constexpr,
    query_points: tl.constexpr,
    points: tl.constexpr,
    block: tl.constexpr,
):
    lane = tl.arange(0, block)
    row = scratch + tl.program_id(0) * points * block + lane
    blocks = tl.cdiv(candidate_count, block)

    # A job is one query and one block of candidates.
    job = tl.program_id(0).to(tl.int64)
    while job < blocks * query_count:
        query = job // blocks
        candidate = tl.minimum(job % blocks * block + lane, candidate_count - 1)  # Spare lanes repeat the last.
        total = tl.zeros([block], tl.float32)
        for sensor in range(sensors):
            left = tl.zeros([block], tl.float32)  # Triton needs it defined before the loop that sets it.
            for i in range(query_points):
                query_value = tl.load(queries + (query * sensors + sensor) * query_points + i)
                left = tl.full([block], float("inf"), tl.float32)
                diagonal = tl.where(i == 0, 0.0, left)
                for j in range(points):
                    above = tl.where(i == 0, float("inf"), tl.load(row + j * block))
                    candidate_value = tl.load(candidates + (sensor * points + j) * candidate_count + candidate)
                    left = tl.abs(query_value - candidate_value) + tl.minimum(tl.minimum(diagonal, above), left)
                    diagonal = above
                    tl.store(row + j * block, left)
            weight = tl.load(weights + query * query_stride + candidate * candidate_stride + sensor * sensor_stride)
            total += left * weight
        tl.store(distances + query * candidate_count + candidate, total)
        job += tl.num_programs(0)


def scan(queries: Tensor, candidates: Tensor, weights: Tensor) -> Tensor:
    """Launch the kernel.

    Args:
        queries: float32, shape (Q, points, sensors), with Q at least 1.
        candidates: float32, shape (N, other points, sensors), with N at least 1.
        weights: float32, shape (Q, N, sensors), with any strides.

    Returns:
        The weighted distances. Shape (Q, N).
    """
    query_count, query_points, sensors = queries.shape
    candidate_count, points, _ = candidates.shape
    query_stride, candidate_stride, sensor_stride = weights.stride()
    programs = min(PROGRAMS, query_count * triton.cdiv(candidate_count, BLOCK))
    distances = queries.new_empty(query_count, candidate_count)
    with torch.cuda.device_of(queries):
        _scan[(programs,)](
            queries=queries.transpose(1, 2).contiguous(),
            candidates=candidates.permute(2, 1, 0).contiguous(),
            weights=weights,
            distances=distances,
            scratch=queries.new_zeros(programs, points, BLOCK),
            query_count=query_count,
            candidate_count=candidate_count,
            query_stride=query_stride,
            candidate_stride=candidate_stride,
            sensor_stride=sensor_stride,
            sensors=sensors,
            query_points=query_points,
            points=points,
            block=BLOCK,
            num_warps=4,
            enable_fp_fusion=True,  # Its default differs between releases.
            num_stages=1,  # No prefetching, since each pass reads what the last one stored.
        )
    return distances
