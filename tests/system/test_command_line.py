"""Options, exit statuses and the configuration file, with no server running."""

import configparser
import re
import socket
import subprocess

import pytest

from harness import ROOT, Daemon, free_port
from harness.daemon import build_directory
from harness.processes import clean_environment

CLEAN = """\
[delayd]
name = shop
tiers = 90m, 1d
[amqp]
url = amqp://app:hush;a#b@127.0.0.1:1/shop
[postgres]
url = postgresql://app:hush@127.0.0.1:1/shop
[route orders]
target = Orders
plugin = yes
"""


def delayd(*arguments, **env):
    return subprocess.run([build_directory() / "delayd", *map(str, arguments)], text=True,
                          env=clean_environment(**env), capture_output=True, timeout=60)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "delayd.ini"
    path.write_text(CLEAN)
    return path


def in_force(path, **env):
    done = delayd("-c", path, "--print-config", **env)
    assert done.returncode == 0, done.stderr
    assert "hush" not in done.stdout + done.stderr
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(done.stdout)
    return {section: dict(parser[section]) for section in parser.sections()}


def test_version():
    done = delayd("--version")
    assert done.returncode == 0
    assert re.fullmatch(r"delayd \d+\.\d+\.\d+\n", done.stdout)


def test_help_and_the_manual_name_the_same_options():
    done = delayd("--help")
    assert done.returncode == 0
    options = (ROOT / "docs/delayd.md").read_text().split("## Options")[1].split("\n## ")[0]
    assert set(re.findall(r"--[a-z-]+", done.stdout)) == set(re.findall(r"--[a-z-]+", options))


@pytest.mark.parametrize("arguments", [["--nonsense"], ["-c"], ["--check", "stray"]])
def test_misuse_exits_64(arguments):
    done = delayd(*arguments)
    assert (done.returncode, done.stdout) == (64, "")
    assert done.stderr


def test_check_accepts_a_good_file_and_the_sample(path):
    assert delayd("-c", path, "--check").returncode == 0
    assert delayd("-c", ROOT / "etc/delayd.ini", "--check").returncode == 0


@pytest.mark.parametrize("mode", [[], ["--check"], ["--print-config"]])
def test_a_bad_file_exits_78_with_the_place_and_the_nearest_spelling(path, mode):
    path.write_text(CLEAN + "atempts = 3\n")
    done = delayd("-c", path, *mode)
    assert (done.returncode, done.stdout) == (78, "")
    assert f'{path}:11: unknown setting "atempts": did you mean attempts?' in done.stderr


def test_a_missing_file_exits_78(tmp_path):
    done = delayd("-c", tmp_path / "absent.ini")
    assert done.returncode == 78
    assert "absent.ini: No such file or directory" in done.stderr


def test_print_config_shows_defaults_and_masks_passwords(path):
    settings = in_force(path)
    assert settings["delayd"]["scan_interval"] == "5m"
    assert settings["amqp"]["url"] == "amqp://app:***@127.0.0.1:1/shop"
    assert settings["route orders"]["intake"] == "shop.orders"
    assert settings["route orders"]["target"] == "Orders"


@pytest.mark.parametrize("retype", [
    pytest.param(lambda text: "\ufeff" + text.replace("\n", "\r\n"), id="bom and crlf"),
    pytest.param(lambda text: re.sub(r"(?m)^", " \t", text), id="indented"),
    pytest.param(lambda text: re.sub(r"(?m)$", "  ; it's = [so]", text), id="comments"),
    pytest.param(lambda text: re.sub(r"(?m)= (.*)", r'="\1"', text), id="quotes"),
    pytest.param(lambda text: re.sub(r"(?m)^[^=\n]*", lambda m: m[0].upper(), text), id="capitals"),
    pytest.param(lambda text: text.replace("90m, 1d", "24 H,1.5 hours"), id="units"),
])
def test_the_way_of_typing_makes_no_difference(path, retype):
    expected = in_force(path)
    path.write_bytes(retype(CLEAN).encode())
    assert in_force(path) == expected


def test_a_utf_16_file_is_refused_with_the_remedy(path):
    path.write_bytes(CLEAN.encode("utf-16"))
    done = delayd("-c", path, "--check")
    assert done.returncode == 78
    assert "save it as UTF-8" in done.stderr


def test_a_bad_override_is_named_but_not_quoted(path):
    done = delayd("-c", path, "--check", DELAYD_AMQP_URL="amqp://app:hush@127.0.0.1:port")
    assert done.returncode == 78
    assert "DELAYD_AMQP_URL" in done.stderr and "hush" not in done.stderr


def test_a_port_in_use_exits_1(tmp_path):
    daemon = Daemon(tmp_path, {
        "delayd": {},
        "amqp": {"url": f"amqp://127.0.0.1:{free_port()}"},
        "postgres": {"url": f"postgresql://127.0.0.1:{free_port()}/delayd"}})
    with socket.create_server(("127.0.0.1", daemon.port)):
        daemon.start(wait=False).wait_exit(1)
    assert f"cannot listen on 127.0.0.1:{daemon.port}: Address already in use" in daemon.log
