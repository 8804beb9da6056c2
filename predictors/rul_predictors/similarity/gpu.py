"""DTW on a GPU, in Triton. Each thread takes one candidate, and keeps its table row in a scratch column."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 128  # candidates a program: one for each thread of its 4 warps
PROGRAMS = 2048  # each works through many (query, block) pairs, which bounds the scratch memory


@triton.jit
def _scan(  # type: ignore[no-untyped-def]
    queries, candidates, weights, out, scratch, query_count, count, by_query, by_candidate, by_sensor,
    sensors: tl.constexpr, query_points: tl.constexpr, points: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    lane = tl.arange(0, block)
    row = scratch + tl.program_id(0) * points * block + lane
    blocks = tl.cdiv(count, block)
    job = tl.program_id(0).to(tl.int64)
    while job < blocks * query_count:
        q, n = job // blocks, tl.minimum(job % blocks * block + lane, count - 1)
        total = tl.zeros([block], tl.float32)
        for u in range(sensors):
            left = tl.zeros([block], tl.float32)
            for i in range(query_points):
                point = tl.load(queries + (q * sensors + u) * query_points + i)
                left = tl.full([block], float("inf"), tl.float32)
                corner = tl.where(i == 0, 0.0, left)
                for j in range(points):
                    above = tl.where(i == 0, float("inf"), tl.load(row + j * block))
                    cost = tl.abs(point - tl.load(candidates + (u * points + j) * count + n))
                    left = cost + tl.minimum(tl.minimum(corner, above), left)
                    corner = above
                    tl.store(row + j * block, left)
            total += left * tl.load(weights + q * by_query + n * by_candidate + u * by_sensor)
        tl.store(out + q * count + n, total)
        job += tl.num_programs(0)


def scan(queries: Tensor, candidates: Tensor, weights: Tensor) -> Tensor:
    """Eq. 22: (Q, T, U), (N, T', U) and (Q, N, U) in any strides → (Q, N)."""
    (count, points, sensors), out = candidates.shape, queries.new_empty(len(queries), len(candidates))
    programs = min(PROGRAMS, len(queries) * triton.cdiv(count, BLOCK))
    with torch.cuda.device_of(queries):
        _scan[(programs,)](
            *(queries.transpose(1, 2).contiguous(), candidates.permute(2, 1, 0).contiguous(), weights, out),
            *(queries.new_zeros(programs, points, BLOCK), len(queries), count, *weights.stride()),
            *(sensors, queries.shape[1], points, BLOCK),
            num_warps=4,
            num_stages=1,  # no prefetching: each pass reads what the last one stored
        )
    return out
