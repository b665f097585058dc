"""Builds the image, and runs it on a Kubernetes of one node, as a user id that the image does not know.

sudo ./dev python -m benchmarks.image_drill [PART ...] [--keep FOLDER]

demo    the demo, in a pod
submit  the job by spark-submit in cluster mode, on S3. Its detectors and scores must be a local run's
"""

import json
import secrets
import shutil
import ssl
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import yaml

from benchmarks.hosts import SERVERS, VARIABLES, Host, await_true, build_bridge, run_drill, run_parts, sh, start_store
from benchmarks.hosts_cluster import as_local_run, upload
from benchmarks.hosts_drill import Tables
from benchmarks.measuring import ROOT

PARTS = ("demo", "submit")
IMAGE, BASE, PAUSE = "localhost/well-spark:drill", "localhost/debian-python:drill", "localhost/pause:drill"
PROGRAMS, IMAGES = SERVERS / "kubernetes", SERVERS / "images"
API, USER = "10.77.1.1", 54321  # the first address of the services, which the node answers at itself
POD = {"apiVersion": "v1", "kind": "Pod"}
SECURITY = {"runAsUser": USER, "runAsGroup": USER, "runAsNonRoot": True}

CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = {{bin_dir = "{PROGRAMS}/lib/cni", conf_dir = "/work/cni"}}
"""
# The machine's control groups and kernel settings are read-only on a host, so pods get no limits.
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "10Mi"},
    "clusterDomain": "cluster.local",
    "clusterDNS": [API],
    "resolvConf": "",
}
NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "bridge": "pods",
    "ipam": {
        "type": "host-local",
        "ranges": [[{"subnet": "10.77.0.0/24", "rangeStart": "10.77.0.100"}]],
        "routes": [{"dst": f"{API}/32", "gw": "10.77.0.2"}],
    },
}


def buildah(*words: object) -> str:
    """Its images are kept between drills. What it mounts ends with each call."""
    places = ["--root", IMAGES / "layers", "--runroot", IMAGES / "state", "--storage-driver", "overlay"]
    return sh("unshare", "--mount", "buildah", *places, *words).strip()


def make_base(folder: Path) -> None:
    """Of Debian's packages. It trusts the certificates that this machine does."""
    packages = ["--variant=apt", "--include=ca-certificates,python3-venv", "bookworm", folder / "base.tar"]
    sh("unshare", "--mount", "mmdebstrap", "--quiet", *packages)
    base, trusted = buildah("from", "scratch"), "/etc/ssl/trusted.crt"
    buildah("add", base, folder / "base.tar", "/")
    buildah("copy", base, Path(ssl.get_default_verify_paths().cafile).resolve(), trusted)
    names = (f"--env={name}={trusted}" for name in ("SSL_CERT_FILE", "PIP_CERT", "CURL_CA_BUNDLE"))
    buildah("config", *names, "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", base)
    buildah("commit", "--quiet", base, BASE)
    buildah("config", "--entrypoint", '["sleep", "infinity"]', base)
    buildah("commit", "--quiet", "--rm", base, PAUSE)


def build(folder: Path, _: Sequence[str]) -> None:
    sh(ROOT / "docker/servers", "kubernetes")
    if PAUSE not in buildah("images", "--format", "{{.Name}}:{{.Tag}}"):
        make_base(folder)
    options = ["--isolation=chroot", "--layers", "--pull=never", "--tag", IMAGE, "--file", ROOT / "docker/Dockerfile"]
    buildah("build", *options, f"--build-arg=BASE={BASE}", "--build-arg=CONNECTORS=s3a", ROOT)
    for name, image in (("pause", PAUSE), ("image", IMAGE)):
        buildah("push", "--quiet", image, f"docker-archive:{folder}/{name}.tar:{image}")
    print(f"built: {(folder / 'image.tar').stat().st_size / 1e9:.1f} GB, with the connector for S3", flush=True)


class Kubernetes:
    """A control plane, a kubelet and containerd on one host. Its pods are on the bridge."""

    def __init__(self, node: Host, folder: Path) -> None:
        self.node, self._work, self.token = node, node.disk / "work", secrets.token_hex()
        steps = ["link add pods address 02:00:00:00:00:01 type bridge"]  # or it would change as pods come and go
        steps += ["address flush dev eth0", "link set eth0 master pods", "link set pods up"]
        steps += [f"address add {node.address}/24 dev pods", f"address add {API}/32 dev pods"]
        sh("ip", "-netns", node.name, "-batch", "-", input="\n".join(steps))
        self._configure()
        for name in ("pause.tar", "image.tar"):
            (folder / name).rename(self._work / name)
        self._needed = [
            node.start("etcd", PROGRAMS / "bin/etcd", "--heartbeat-interval=1000", "--election-timeout=5000")
        ]
        self._start(
            "kube-apiserver",
            *("--etcd-servers=http://127.0.0.1:2379", "--cert-dir=.", "--secure-port=443"),
            *(f"--advertise-address={node.address}", "--service-cluster-ip-range=10.77.1.0/24"),
            *("--token-auth-file=tokens", "--authorization-mode=RBAC", "--service-account-issuer=https://node"),
            *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
            "--feature-gates=WatchList=false",  # conda-forge's etcd is too old for it
        )
        self.wait("the API server", lambda: self._answers("get", "--raw", "/readyz"))
        alone = ["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]
        self._start("kube-controller-manager", *alone, "--root-ca-file=apiserver.crt")
        self._start("kube-scheduler", *alone)
        self._start("coredns")
        self._needed.append(node.start("kubelet", "bash", "node"))
        self.wait("the node", lambda: self._answers("wait", "--for=condition=Ready", "node/node"))

    def _configure(self) -> None:
        access = {
            "current-context": "drill",
            "contexts": [{"name": "drill", "context": {"cluster": "drill", "user": "admin"}}],
            "clusters": [{"name": "drill", "cluster": {"server": self.url, "certificate-authority": "apiserver.crt"}}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
        }
        files = {
            "kubeconfig": yaml.safe_dump(access),
            "tokens": f"{self.token},admin,admin,system:masters\n",
            "key": sh("openssl", "genrsa", "2048"),
            "Corefile": ".:53 {\nkubernetes cluster.local {\nkubeconfig kubeconfig drill\n}\n}\n",
            "containerd.toml": CONTAINERD,
            "kubelet.yaml": yaml.safe_dump(KUBELET),
            "cni/pods.conf": json.dumps(NETWORK),
            "bin/runc": f'#!/bin/sh\nexec {PROGRAMS}/usr/sbin/runc --rootless=true "$@"\n',
            "node": f"""set -e
                PATH=/work/bin:{PROGRAMS}/usr/bin:{PROGRAMS}/bin:$PATH
                # Or the kubelet would change the machine's settings and control groups.
                for tree in /sys /proc/sys; do
                    [ "$(findmnt --submounts --raw --noheadings -o VFS-OPTIONS $tree | cut -c1-2 | sort -u)" = ro ]
                done
                mount --make-rshared /
                containerd --config containerd.toml &
                for image in *.tar; do ctr --connect-timeout 5m --namespace k8s.io images import $image; done
                kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip {self.node.address}""",
        }
        for name, content in files.items():
            (self._work / name).parent.mkdir(exist_ok=True)
            (self._work / name).write_text(content)
        (self._work / "bin/runc").chmod(0o755)

    @property
    def url(self) -> str:
        return f"https://{self.node.address}:443"

    def _start(self, program: str, *options: str) -> None:
        self._needed.append(self.node.start(program, PROGRAMS / "bin" / program, *options))

    def wait(self, what: str, holds: Callable[[], object]) -> None:
        await_true(what, holds, *self._needed, pause=3)

    def kubectl(self, *words: str, **options: object) -> str:
        places = ["--kubeconfig", self._work / "kubeconfig", "--cache-dir", self._work / "cache"]
        return sh(PROGRAMS / "bin/kubectl", *places, *words, **options)

    def _answers(self, *words: str) -> bool:
        try:
            self.kubectl(*words, stderr=subprocess.DEVNULL)
        except subprocess.CalledProcessError:
            return False
        return True

    def outcome(self, pod: str) -> str:
        """What the pod has printed, once it has succeeded."""
        phase = partial(self.kubectl, "get", "pod", pod, "--output=jsonpath={.status.phase}")
        self.wait(f"the pod {pod}", lambda: phase() in ("Succeeded", "Failed"))
        said = next(self.node.disk.glob(f"var/log/pods/default_{pod}_*/*/0.log")).read_text()
        assert phase() == "Succeeded", said[-4000:]
        return said


def demo(cluster: Kubernetes) -> None:
    container = {"name": "demo", "image": IMAGE, "imagePullPolicy": "Never", "args": ["well-spark", "demo"]}
    spec = {"containers": [container], "securityContext": SECURITY, "restartPolicy": "Never"}
    pod = POD | {"metadata": {"name": "demo"}, "spec": spec}
    cluster.kubectl("create", "--filename=-", input=json.dumps(pod))
    assert "file:///data/out/demo" in cluster.outcome("demo")
    print(f"demo: ran as user {USER}")


def submit(cluster: Kubernetes, hosts: dict[str, Host], folder: Path) -> None:
    """As docs/guide/cluster.md says."""
    (small := Tables(folder / "small", 1000)).locally("run")
    (store, access), client = start_store(hosts["store"]), hosts["client"]
    config = upload(small, store) | {"mlflow": {"enabled": False}}
    cluster.kubectl("create", "secret", "generic", "config", f"--from-literal=config.yaml={yaml.safe_dump(config)}")
    cluster.kubectl("create", "serviceaccount", "spark")
    cluster.kubectl("create", "role", "spark", "--verb=*", "--resource=pods,services,configmaps,persistentvolumeclaims")
    cluster.kubectl("create", "rolebinding", "spark", "--role=spark", "--serviceaccount=default:spark")
    shutil.copy(cluster.node.disk / "work/apiserver.crt", client.disk / "work")
    (client.disk / "work/pod.yaml").write_text(yaml.safe_dump(POD | {"spec": {"securityContext": SECURITY}}))
    settings = {
        "container.image": IMAGE,
        "container.image.pullPolicy": "Never",
        "authenticate.driver.serviceAccountName": "spark",
        "authenticate.submission.oauthToken": cluster.token,
        "authenticate.submission.caCertFile": "/work/apiserver.crt",
        "driver.secrets.config": "/config",
        "driver.pod.name": "driver",
        "driverEnv.AWS_EC2_METADATA_DISABLED": "true",
        "driverEnv.JAVA_TOOL_OPTIONS": VARIABLES["JAVA_TOOL_OPTIONS"],
        "executor.deleteOnTermination": "false",
        "submission.waitAppCompletion": "false",
    }
    for role in ("driver", "executor"):
        settings |= {f"{role}.podTemplateFile": "pod.yaml", f"{role}.request.cores": "0.1"}
    lines = [f"spark.kubernetes.{key} {value}" for key, value in settings.items()]
    lines += [line for line in access.splitlines() if line.startswith("spark.hadoop.")]
    lines += [
        f"spark.executorEnv.{name} {VARIABLES[name]}" for name in ("AWS_EC2_METADATA_DISABLED", "JAVA_TOOL_OPTIONS")
    ]
    lines += [f"spark.{role}.memoryOverhead 2g" for role in ("driver", "executor")]
    lines += ["spark.executor.instances 2", "spark.sql.shuffle.partitions 2", "spark.ui.enabled false"]
    (client.disk / "work/settings").write_text("\n".join(lines))
    options = ["--master", f"k8s://{cluster.url}", "--deploy-mode", "cluster", "--properties-file", "settings"]
    job = ["local:///opt/well-spark/jobs/run.py", "/config/config.yaml"]
    assert not client.start("submit", "spark-submit", *options, *job).wait(), client.log("submit").read_text()[-4000:]
    cluster.outcome("driver")
    as_local_run("submit", small, store)
    executors = list(cluster.node.disk.glob("var/log/pods/*-exec-*/*/0.log"))
    assert len(executors) == 2 and all("Executor" in log.read_text() for log in executors)


def drill(folder: Path, parts: Sequence[str]) -> None:
    hosts = build_bridge(folder, ["node", "store", "client"])
    cluster = Kubernetes(hosts["node"], folder)
    print(cluster.kubectl("get", "nodes", "--output=wide"), end="")
    steps = {"submit": partial(submit, cluster, hosts, folder), "demo": partial(demo, cluster)}
    run_parts({name: step for name, step in steps.items() if name in parts})


if __name__ == "__main__":
    sys.exit(run_drill(__doc__, PARTS, ["buildah", "mmdebstrap", "openssl"], build, drill))
