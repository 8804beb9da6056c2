"""Recognising that memory has run out, on a CPU or a GPU."""


def is_out_of_memory(error: BaseException | str) -> bool:
    """Tell whether an error means that memory ran out. Torch, CUDA and cuDNN say so only in their messages.

    Args:
        error: The error, or its message.

    Returns:
        Whether it does.
    """
    signs = ("out of memory", "can't allocate memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
