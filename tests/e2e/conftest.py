import pytest

from tests.e2e.packaging.distributions import install, wheel


@pytest.fixture(scope="session")
def installed_wheel(tmp_path_factory):
    """Built once for all the tests that a process runs."""
    return install(wheel, tmp_path_factory.mktemp("wheel"))
