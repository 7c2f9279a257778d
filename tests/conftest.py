import pytest
from hypothesis import settings

from support import devices

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    """Keeps tests out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SINGA_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(params=devices.NAMES)
def device(request):
    """Each device, in float32."""
    return devices.device_or_skip(request.param)


@pytest.fixture(params=devices.SETTINGS, ids="-".join)
def any_precision_device(request):
    """Each device in each precision that it has."""
    return devices.device_or_skip(*request.param)
