import os

import pytest
from hypothesis import settings

from benchmarks.processes import Redis, Service
from support import needs

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if hasattr(report, "wasxfail"):
        return report
    # Programs can be installed, but whether a sandbox allows namespaces is not up to the project.
    if report.skipped and os.environ.get("CI") and "user namespaces" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"A skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def sqlite_service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("sqlite")) as service:
        yield service


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    needs("redis-server")
    with Redis(tmp_path_factory.mktemp("redis")) as redis:
        yield redis


@pytest.fixture(scope="session")
def redis_service(tmp_path_factory, shared_redis):
    with Service(tmp_path_factory.mktemp("service"), shared_redis.url) as service:
        yield service


@pytest.fixture(params=["sqlite", "redis"])
def http(request):
    """A client of a running service, once for each store."""
    return request.getfixturevalue(f"{request.param}_service").http


@pytest.fixture
def redis(tmp_path):
    """A Redis of the test's own, with an append-only file."""
    needs("redis-server")
    with Redis(tmp_path / "redis", "--appendonly", "yes") as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis").url
    return f"sqlite:///{tmp_path}/sessions.db"
