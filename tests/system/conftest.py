"""Fixtures for the system tests.

Each pytest-xdist worker has a broker and a PostgreSQL of its own and runs one test at a time, so
a test may stop, kill, freeze or alarm them: they are put back afterwards. A test that needs other
settings starts further servers with new_broker, new_cluster and new_postgres.
"""

import contextlib
import logging

import pytest

from harness import Authority, Broker, Postgres, Site, plugin, start_cluster
from harness.installation import find_installation

logging.getLogger("pika").setLevel(logging.CRITICAL)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(
        f"Ran on RabbitMQ {find_installation().version} with {plugin.DEFAULT.description}.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps tests that share a module's servers on one worker, which starts them once."""
    for item in items:
        if any(each[-1].scope == "module" for each in item._fixtureinfo.name2fixturedefs.values()):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    directory = getattr(item, "funcargs", {}).get("tmp_path")
    if report.failed and directory:
        for path in sorted(directory.glob("delayd-*.log")):
            report.sections.append((path.name, path.read_text(errors="replace")[-6000:]))


@pytest.fixture(scope="session")
def worker_broker():
    with Broker() as broker:
        yield broker


@pytest.fixture(scope="session")
def worker_postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def broker(worker_broker):
    worker_broker.restore()
    return worker_broker


@pytest.fixture
def postgres(worker_postgres):
    worker_postgres.restore()
    return worker_postgres


@pytest.fixture
def stack():
    """Closes what is entered into it when the test ends, last first."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def site(broker, postgres, new_site):
    return new_site(broker, postgres)


@pytest.fixture
def new_site(stack, tmp_path):
    """new_site(broker or list of brokers, postgres, name=None)"""
    return lambda brokers, postgres, name=None: stack.enter_context(
        Site(brokers, postgres, tmp_path, name))


@pytest.fixture
def new_broker(stack):
    return lambda **options: stack.enter_context(Broker(**options))


@pytest.fixture
def new_cluster(stack):
    return lambda size=3, **options: start_cluster(stack, size, **options)


@pytest.fixture
def new_postgres(stack):
    return lambda **options: stack.enter_context(Postgres(**options))


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)
