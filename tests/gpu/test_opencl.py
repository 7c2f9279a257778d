import sys

import pytest

from singa.engine.devices.base import DeviceOptions
from singa.engine.devices.gpu import opencl
from singa.engine.errors import UserError
from support.devices import NAMES, device_or_skip

pytestmark = pytest.mark.skipif("opencl" not in NAMES, reason="SINGA_TEST_DEVICES leaves opencl out")


def assert_unusable(cure):
    with pytest.raises(UserError, match=cure) as caught:
        opencl.open_device(0, DeviceOptions())
    assert [(line.usable, line.detail) for line in opencl.report()] == [(False, str(caught.value))]


def test_missing_pyopencl_gets_a_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    assert_unusable(r'pip install "\.\[opencl\]"')


def test_missing_driver_gets_a_cure(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("pyopencl"), "get_platforms", list)
    assert_unusable("No OpenCL driver")


def test_bad_number_precision_and_size_are_refused():
    device = device_or_skip("opencl")
    with pytest.raises(UserError, match=r"no opencl:99\. This machine has opencl:0"):
        opencl.open_device(99, DeviceOptions())
    with pytest.raises(UserError, match="tf32 needs the cuda device"):
        opencl.open_device(0, DeviceOptions("tf32"))
    with pytest.raises(UserError, match="in one block"):
        device.allocate(1 << 50)


def test_binaries_are_cached_for_drivers_that_keep_none(monkeypatch, tmp_path):
    monkeypatch.setenv("SINGA_HOME", str(tmp_path))
    monkeypatch.setattr(opencl, "SELF_CACHING_PLATFORMS", ())
    session = opencl.session_of(device_or_skip("opencl").handle)
    source = "__kernel void nothing() {}"
    built, recalled = session.build(source), session.build(source)
    assert (built.source, recalled.source, recalled.kernel_names) == (source, "", "nothing")
