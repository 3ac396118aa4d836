"""Which failures may go away when the sides load in turn."""

import pytest

from perfgate.system.failure import SideError


@pytest.mark.parametrize(
    "detail",
    [
        "the GPU is out of memory: 12 MiB needed",
        "the CUDA driver reports CUDA_ERROR_OUT_OF_MEMORY",
        "cudaErrorMemoryAllocation",
        "cuBLASLt reports ALLOC_FAILED (3)",
        "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "Failed to allocate memory for requested buffer of size 4096",
    ],
)
def test_each_library_has_its_words_for_a_lack_of_memory(detail):
    assert SideError(detail, exception="RuntimeError").out_of_memory


def test_a_bad_access_is_no_lack_of_memory():
    assert not SideError("an illegal memory access was encountered").out_of_memory


def test_a_failures_detail_has_the_occasion_and_not_the_exceptions_name():
    failure = SideError("too wide", exception="ModelError").during("on seed 1").failure

    assert failure.cause == "on seed 1: ModelError: too wide"
    assert failure.detail == "on seed 1: too wide"
