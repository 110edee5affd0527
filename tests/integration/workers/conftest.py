from types import SimpleNamespace

import pytest
import trustme
from pytest_celery import CeleryTestBroker, CeleryTestWorker

from tests.conftest import available
from tests.support.servers import Redis
from tests.support.workers import Stack

QUICK = {"sweep_interval": 0.5, "job_lease": 2}


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A private authority, and its certificate for a server that is named localhost and nothing else."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    server = authority.issue_cert("localhost")
    files = {"authority": authority.cert_pem, "certificate": server.cert_chain_pems[0], "key": server.private_key_pem}
    for name, pem in files.items():
        pem.write_to_path(folder / name)
    return SimpleNamespace(**{name: str(folder / name) for name in files})


@pytest.fixture
def redis():
    with available(Redis) as server:
        yield server


@pytest.fixture
def stack(postgres_url, redis, tmp_path):
    with Stack(postgres_url, redis.url, tmp_path, **QUICK) as stack:
        yield stack


# pytest-celery's nodes, as local processes. The engine needs no result backend.


class _LocalBroker:
    def __init__(self, url):
        self.celeryconfig = {"url": url, "host_url": url}


@pytest.fixture
def celery_broker(stack):
    return CeleryTestBroker(_LocalBroker(stack.broker_url))


@pytest.fixture
def celery_backend_cluster():
    return None


@pytest.fixture
def celery_worker(stack, celery_setup_app):
    [worker] = stack.start(stack.worker(pool="prefork", concurrency=2, alone=False))
    return CeleryTestWorker(worker, celery_setup_app)
