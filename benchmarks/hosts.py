"""Hosts on one machine: each has its own network, disk, name and processes, and a link to one bridge.

The bridge has no route out, and lies in namespaces that end with the drill. It takes root, iproute2 and bubblewrap.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

import psutil
from pyarrow.fs import S3FileSystem

from benchmarks.measuring import ROOT, bucket

Phase = Callable[[Path, Sequence[str]], None]

BRIDGE = "10.77.0.1"
_LONGEST, _MOST_WAITED = "2h", 1800
_INSIDE = "WELL_SPARK_DRILL_FOLDER"
_SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/sys")
_QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_OFFLINE": "1",
    # Many short-lived JVMs, which would spend most of their time on loading and compiling classes.
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC",
}
SERVERS = Path(os.environ.get("WELL_SPARK_SERVERS", Path.home() / ".cache/well-spark-servers"))
_SOFTWARE = (*_SYSTEM, sys.base_prefix, sys.prefix, SERVERS)
VARIABLES = _QUIET | {
    "PATH": f"{Path(sys.executable).parent}:/usr/bin:/usr/sbin:/bin",
    "HOME": "/work",
    "LANG": "C.UTF-8",
    "SPARK_HOME": f"{sysconfig.get_path('purelib')}/pyspark",
    "SPARK_CONF_DIR": "/work/conf",
    "SPARK_DAEMON_MEMORY": "256m",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "WELL_SPARK_SERVERS": str(SERVERS),
}


def sh(*command: object, **options: object) -> str:
    return subprocess.run([*map(str, command)], check=True, stdout=PIPE, text=True, **options).stdout


def run_drill(about: str, known: Sequence[str], programs: Sequence[str], prepare: Phase, drill: Phase) -> int:
    """`prepare` may fetch and build. `drill` runs within the namespaces. Both get a folder, and the parts asked for."""
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new one, for the hosts' disks and logs")
    options = parser.parse_args()
    if {*(parts := options.parts or known)} - {*known}:
        parser.error(f"the parts are {', '.join(known)}")
    if _INSIDE in os.environ:
        sys.stdout.reconfigure(line_buffering=True)
        drill(Path(os.environ[_INSIDE]), parts)
        return 0
    needed = ["ip", "tc", "bwrap", "curl", "micromamba", *programs]
    if os.geteuid() or not all(map(shutil.which, needed)):
        parser.error(f"this needs root, and these programs: {', '.join(needed)}")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (options.keep or Path(scratch, "drill")).absolute()).mkdir()
        sh(ROOT / "docker/servers", "s3")
        prepare(folder, parts)
        return _isolated(folder)


def run_parts(parts: Mapping[str, Callable[[], None]]) -> None:
    """Each one, whatever became of those before: the hosts take long to start."""
    failed = []
    for name, part in parts.items():
        try:
            part()
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")
    print(f"Passed: {', '.join(parts)}")


def _isolated(folder: Path) -> int:
    """Runs this program again in new namespaces. When it ends, the kernel ends all that is within them."""
    # Root within keeps its ids, but has no say over the machine's own network and mounts.
    with subprocess.Popen(["unshare", "--user", "sh", "-c", "echo; exec cat"], stdin=PIPE, stdout=PIPE) as users:
        users.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{users.pid}/{name}").write_text("0 0 65536")
        # What is made read-only out here, nothing within can make writable. /sys holds the control groups.
        lock = "findmnt --submounts --raw --noheadings -o TARGET /sys | xargs -n1 mount -o remount,bind,ro"
        command = ["unshare", "--mount", "sh", "-c", f'{lock} && exec "$@"', "sh"]
        command += ["nsenter", f"--user=/proc/{users.pid}/ns/user", "setpriv", "--pdeathsig=KILL", "unshare", "--net"]
        command += ["--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
        command += ["timeout", "--foreground", "--kill-after=5", _LONGEST, *sys.orig_argv]
        return subprocess.run(command, env=os.environ | _QUIET | {_INSIDE: str(folder)}).returncode


def await_true(what: str, holds: Callable[[], object], *needed: subprocess.Popen, pause: float = 0.2) -> None:
    end = time.monotonic() + _MOST_WAITED
    while not holds():
        if time.monotonic() > end or any(process.poll() is not None for process in needed):
            raise TimeoutError(f"Waited in vain for {what}.")
        time.sleep(pause)


def build_bridge(folder: Path, names: Sequence[str]) -> dict[str, "Host"]:
    """Names are looked up in a file, and nowhere else."""
    assert _INSIDE in os.environ, "this would change the machine's own network"
    addresses = {name: f"10.77.0.{at}" for at, name in enumerate(names, 2)}
    known = {"localhost": "127.0.0.1", "bridge": BRIDGE} | addresses
    files = {
        "hosts": "".join(f"{address} {name}\n" for name, address in known.items()),
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        "resolv.conf": "",
    }
    for name, content in files.items():
        (folder / name).write_text(content)
        sh("mount", "--bind", folder / name, f"/etc/{name}")
    sh("mount", "-t", "tmpfs", "tmpfs", "/run")  # where `ip` keeps the namespaces
    sh("hostname", "bridge")
    steps = ["link set lo up", "link add hub type bridge", f"address add {BRIDGE}/24 dev hub", "link set hub up"]
    sh("ip", "-batch", "-", input="\n".join(steps))
    return {name: Host(name, address, folder) for name, address in addresses.items()}


class Traffic(NamedTuple):
    sent: int = 0
    received: int = 0

    def __sub__(self, earlier: "Traffic") -> "Traffic":
        return Traffic(self.sent - earlier.sent, self.received - earlier.received)


class Host:
    """Its disk is a folder of its own. It may read the machine's system and Python, but not the checkout."""

    def __init__(self, name: str, address: str, folder: Path) -> None:
        self.name, self.address, self.disk = name, address, folder / name
        self._started: list[psutil.Popen] = []
        for own in ("tmp", "work"):
            (self.disk / own).mkdir(parents=True)
        steps = [f"netns add {name}", f"link add {name} type veth peer eth0 netns {name}"]
        sh("ip", "-batch", "-", input="\n".join([*steps, f"link set {name} master hub up"]))
        steps = ["link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up"]
        sh("ip", "-netns", name, "-batch", "-", input="\n".join(steps))

    def start(self, log: str, *command: object) -> psutil.Popen:
        shown = [word for path in _SOFTWARE for word in ("--ro-bind-try", path, path)]
        apart = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", self.name, "--die-with-parent"]
        disk = ["--bind", self.disk, "/", *shown, "--dev", "/dev", "--proc", "/proc", "--chdir", "/work"]
        disk += ["--ro-bind", "/proc/sys", "/proc/sys"]  # most of the kernel's settings are the whole machine's
        line = ["nsenter", f"--net=/run/netns/{self.name}", "bwrap", *apart, *disk, *command]
        with self.log(log).open("w") as file:
            process = psutil.Popen([*map(str, line)], env=VARIABLES, stdout=file, stderr=file)
        self._started.append(process)
        return process

    def log(self, name: str) -> Path:
        return self.disk.with_name(f"{self.name}-{name}.log")

    def traffic(self) -> Traffic:
        """Bytes on its link so far, with their headers."""
        counts = json.loads(sh("ip", "-json", "-stats", "link", "show", self.name))[0]["stats64"]
        return Traffic(counts["rx"]["bytes"], counts["tx"]["bytes"])

    def plug(self, is_in: bool) -> None:
        """Out of the bridge, its packets vanish, and nobody is told."""
        sh("ip", "link", "set", self.name, *(["master", "hub"] if is_in else ["nomaster"]))

    def lose(self) -> None:
        self.plug(False)
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.wait()

    def limit(self, rate: str | None) -> None:
        """In both directions."""
        how = ["tbf", "rate", rate, "burst", "128kb", "latency", "500ms"] if rate else []
        for within, link in (([], self.name), (["-netns", self.name], "eth0")):
            sh("tc", *within, "qdisc", "add" if rate else "delete", "dev", link, "root", *how)


def start_store(host: Host) -> tuple[S3FileSystem, str]:
    """The bucket `well-spark`, and the lines of spark-defaults.conf that lead to it."""
    shutil.copytree(ROOT / "docker", host.disk / "docker")
    script = f"WELL_SPARK_STORE_ADDRESS={host.address} /docker/local-cluster store /work && sleep infinity"
    await_true("the store", (host.disk / "work/addresses").exists, host.start("start", "sh", "-c", script))
    conf = host.disk / "work/conf"
    return bucket({"SPARK_CONF_DIR": str(conf)}), (conf / "spark-defaults.conf").read_text()
