"""TLS to both servers, password files and the environment's overrides."""

import pytest

from harness import Authority, Broker, Postgres, free_port
from harness.processes import HOST


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """An authority, and servers whose certificates it issued for the name localhost."""
    authority = Authority(tmp_path_factory.mktemp("tls"))
    config = {"ssl_options.verify": "verify_peer", "ssl_options.fail_if_no_peer_cert": "false",
              "ssl_cert_login_from": "common_name",
              "auth_mechanisms.1": "PLAIN", "auth_mechanisms.2": "EXTERNAL"}
    with Broker(plugin=None, tls=authority, config=config,
                extra_plugins=["rabbitmq_auth_mechanism_ssl"]) as broker, \
            Postgres(tls=authority) as postgres:
        rules = postgres.data / "pg_hba.conf"
        rules.write_text("hostssl all certified all cert\n" + rules.read_text())
        postgres.sql("CREATE ROLE certified LOGIN IN ROLE delayd")
        postgres.sql("SELECT pg_reload_conf()")
        yield authority, broker, postgres


@pytest.fixture
def tls_site(secured, new_site):
    return new_site(*secured[1:])


@pytest.fixture
def ca_file(secured):
    return secured[0].ca_file


def assert_delivers(site, **settings):
    route = site.route()
    daemon = site.start(**settings)
    body = bytes(range(256)) * 2000
    route.publish(body, delay_ms=300)
    assert route.expect(1, quiet=0.2)[0].body == body
    return daemon


def assert_refuses(site, pattern, **settings):
    daemon = site.start(wait=False, **settings)
    daemon.wait_log(f"(?i){pattern}", timeout=30)
    assert not daemon.ready
    assert site.broker.password not in daemon.log and site.postgres.password not in daemon.log


def remote_url(postgres, host, **options):
    """libpq goes to `hostaddr`, so `host` can be any name: it is not looked up."""
    query = "".join(f"&{key}={value}" for key, value in options.items())
    return f"{postgres.url(host=host)}?hostaddr={HOST}{query}"


def test_tls_to_both_servers(tls_site, ca_file):
    url = remote_url(tls_site.postgres, "localhost", sslmode="verify-full", sslrootcert=ca_file)
    assert_delivers(tls_site, amqp={"url": tls_site.broker.url(tls=True), "ca_file": ca_file},
                    postgres={"url": url})
    sessions = tls_site.sql("SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)"
                            " WHERE usename = 'delayd'")
    assert {session.ssl for session in sessions} == {True}


def test_client_certificates_are_the_logins(tls_site, secured):
    authority, broker, postgres = secured
    login = f"{tls_site.name}-certified"
    broker.add_user(login)
    cert_file, key_file = authority.issue(login)
    store_cert, store_key = authority.issue("certified")
    assert_delivers(
        tls_site,
        amqp={"url": f"amqps://localhost:{broker.tls_port}", "ca_file": authority.ca_file,
              "cert_file": cert_file, "key_file": key_file},
        postgres={"url": f"host=localhost port={postgres.port} user=certified dbname=delayd"
                         f" sslmode=verify-full sslrootcert={authority.ca_file}"
                         f" sslcert={store_cert} sslkey={store_key}"})
    assert f"user '{login}' authenticated" in broker.log


def test_the_systems_authorities_are_trusted_without_ca_file(tls_site, ca_file):
    assert_delivers(tls_site, amqp={"url": tls_site.broker.url(tls=True)},
                    env={"SSL_CERT_FILE": ca_file})


def test_a_broker_is_verified_without_ca_file(tls_site):
    assert_refuses(tls_site, "certificate", amqp={"url": tls_site.broker.url(tls=True)})


def test_a_broker_of_another_authority_is_refused(tls_site, ca_file, authority):
    assert_refuses(tls_site, "certificate", env={"SSL_CERT_FILE": ca_file},
                   amqp={"url": tls_site.broker.url(tls=True), "ca_file": authority.ca_file})


def test_a_broker_under_another_name_is_refused(tls_site, ca_file):
    url = tls_site.broker.url(tls=True).replace("localhost", HOST)
    assert_refuses(tls_site, "mismatch", amqp={"url": url, "ca_file": ca_file})


def test_a_key_that_is_not_the_certificates_is_named(tls_site, secured):
    authority = secured[0]
    daemon = tls_site.start(wait=False, amqp={
        "url": tls_site.broker.url(tls=True), "ca_file": authority.ca_file,
        "cert_file": authority.issue("one")[0], "key_file": authority.issue("other")[1]})
    daemon.wait_log(r"\.key")
    assert not daemon.ready


def test_a_remote_postgres_is_verified_by_default(tls_site, ca_file):
    url = remote_url(tls_site.postgres, "db.invalid", sslrootcert=ca_file)
    assert_refuses(tls_site, "does not match host name", postgres={"url": url})


def test_a_postgres_of_another_authority_is_refused(tls_site, authority):
    url = remote_url(tls_site.postgres, "db.invalid", sslrootcert=authority.ca_file)
    assert_refuses(tls_site, "certificate verify failed", postgres={"url": url})


def test_a_remote_postgres_without_tls_is_refused(site):
    assert_refuses(site, "does not support SSL",
                   postgres={"url": remote_url(site.postgres, "db.invalid")})


@pytest.mark.parametrize("options, env", [({"sslmode": "disable"}, {}),
                                          ({}, {"PGSSLMODE": "disable"})])
def test_verification_of_postgres_can_be_waived(site, options, env):
    assert site.start(postgres={"url": remote_url(site.postgres, "db.invalid", **options)},
                      env=env).ready


def test_password_files_replace_those_in_the_urls(site, tmp_path):
    (tmp_path / "broker.password").write_bytes(site.broker.password.encode() + b"\r\n")
    (tmp_path / "store.password").write_text(site.postgres.password)
    assert_delivers(
        site, amqp={"url": site.broker.url(password="stale"), "password_file": "broker.password"},
        postgres={"url": site.postgres.url(password="stale"), "password_file": "store.password"})


def test_a_wrong_password_is_reported_but_not_printed(site):
    daemon = site.start(wait=False, postgres={"url": site.postgres.url(password="hush")})
    daemon.wait_log("password authentication failed")
    daemon.config["postgres"]["url"] = site.postgres.url()
    daemon.config["amqp"]["url"] = site.broker.url(password="hush")
    daemon.reload()
    daemon.wait_log("ACCESS_REFUSED")
    assert "hush" not in daemon.log + daemon.get("/status")[1]
    daemon.config["amqp"]["url"] = site.broker.url()
    daemon.reload()
    daemon.wait_ready()


def test_the_environment_overrides_the_file(site):
    route = site.route()
    daemon = site.daemon(
        listen="", amqp={"url": f"amqp://{HOST}:{free_port()}"},
        postgres={"url": site.postgres.url(port=free_port())},
        env={"DELAYD_AMQP_URL": site.broker.url(), "DELAYD_POSTGRES_URL": site.postgres.url()})
    daemon.env["DELAYD_LISTEN"] = f"{HOST}:{daemon.port}"
    daemon.start()
    route.publish()
    route.expect(1, quiet=0)
