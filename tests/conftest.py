"""JAX runs on its CPU backend, the reference, unless a test uses the `device` fixture."""

import functools
import os
import sys

import pytest

from command import BUILD, ROOT

sys.path.insert(0, str(ROOT / "python"))
os.environ.update(
    JAX_PLATFORMS="cpu,systolic",
    SYSTOLIC_CACHE="off",
    SYSTOLIC_LIBRARY=str(BUILD / "libsystolic.so"),
    PYTHONPATH=str(ROOT / "python"),
    TPU_SKIP_MDS_QUERY="1",
)
# mpirun works for root and on few cores, and keeps to shared memory and the loopback interface.
os.environ.update(
    OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
    OMPI_MCA_btl="self,vader",
    OMPI_MCA_oob_tcp_if_include="lo",
    OMPI_MCA_pml="ob1",
    OMPI_MCA_rmaps_base_oversubscribe="1",
)


@pytest.fixture
def device():
    """Makes Systolic's device the default, and gives it."""
    import jax

    (ours,) = jax.devices("systolic")
    assert ours.platform == "systolic"
    with jax.default_device(ours):
        yield ours


@pytest.fixture
def run(device, tmp_path):
    """plans.run_and_list, on our device."""
    import plans

    return functools.partial(plans.run_and_list, device, tmp_path)


@pytest.fixture(scope="session")
def devices():
    """The eight devices of a second client."""
    import jax
    from jaxlib import xla_client

    jax.devices("systolic")  # Loads the plugin.
    return xla_client.make_c_api_client("systolic", {"device": "host-8"}).devices()
