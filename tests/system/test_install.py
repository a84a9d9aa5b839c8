"""make install, the systemd units and the manual pages."""

import os
import re
import subprocess

import pytest

from harness import ROOT
from harness.daemon import build_directory
from harness.processes import run


def make(target, stage, *variables):
    """Installs the programs under test as they are: other tests are running them."""
    build = os.path.relpath(build_directory(), ROOT)
    run(["make", "--old-file=all", target, f"BUILD={build}", f"DESTDIR={stage}", *variables],
        cwd=ROOT)


def files_in(stage):
    return {str(path.relative_to(stage)) for path in stage.rglob("*") if path.is_file()}


def test_install_and_uninstall_leave_the_configuration_alone(tmp_path):
    stage = tmp_path / "a stage"
    make("install", stage)
    assert files_in(stage) >= {"etc/delayd/delayd.ini"} | {f"usr/local/{name}" for name in (
        "bin/delayd", "bin/delayctl", "lib/systemd/system/delayd.service",
        "lib/systemd/system/delayd@.service", "lib/sysusers.d/delayd.conf",
        "share/man/man8/delayd.8", "share/man/man5/delayd.ini.5", "share/man/man1/delayctl.1",
        "share/delayd/alerts.yml", "share/delayd/dashboard.json", "share/delayd/export-plugin",
        "share/doc/delayd/operations.md")}
    config = stage / "etc/delayd/delayd.ini"
    run([stage / "usr/local/bin/delayd", "-c", config, "--check"], cwd=tmp_path)
    unit = (stage / "usr/local/lib/systemd/system/delayd.service").read_text()
    assert "ExecStart=/usr/local/bin/delayd -c /etc/delayd/delayd.ini\n" in unit
    assert "/usr/bin/delayd" not in unit

    for page, words in (("man8/delayd.8", "SIGUSR1"), ("man5/delayd.ini.5", "scan_interval = 5m"),
                        ("man1/delayctl.1", "forecast")):
        text = (stage / "usr/local/share/man" / page).read_text()
        assert re.search(r"\.SH\sNAME", text) and words in text

    config.write_text("; mine\n")
    make("install", stage)
    make("uninstall", stage)
    assert files_in(stage) == {"etc/delayd/delayd.ini"}
    assert config.read_text() == "; mine\n"


def test_another_prefix_keeps_everything_under_it(tmp_path):
    make("install", tmp_path, "PREFIX=/opt/delayd", "LOWDOWN=absent")
    assert all(name.startswith("opt/delayd/") for name in files_in(tmp_path))
    unit = (tmp_path / "opt/delayd/lib/systemd/system/delayd@.service").read_text()
    assert "ExecStart=/opt/delayd/bin/delayd -c /opt/delayd/etc/delayd/%i.ini\n" in unit


def test_the_template_differs_only_in_its_file():
    plain = (ROOT / "systemd/delayd.service").read_text()
    template = (ROOT / "systemd/delayd@.service").read_text()
    assert template.replace("%i.ini", "delayd.ini").replace(" (%i)", "") == plain


def test_the_unit_is_hardened():
    try:
        done = subprocess.run(["systemd-analyze", "security", "--offline=true",
                               ROOT / "systemd/delayd.service"], capture_output=True, text=True)
    except FileNotFoundError:
        pytest.skip("systemd-analyze is not installed")
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", done.stdout)[1]) <= 2.0
