"""One job across two network namespaces, whose ranks exchange their tensors over TCP."""

import os
import shutil
import subprocess
import time

import pytest
from mpi import mpiexec, runner


def ip(words):
    return subprocess.run(["ip", *words.split()], capture_output=True, text=True, check=True, timeout=10).stdout


@pytest.fixture
def hosts():
    names, made = [f"tinygrad{os.getpid()}{side}" for side in "ab"], []
    try:
        try:
            for name in names:
                ip(f"netns add {name}")
                made.append(name)
            ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"can't make network namespaces here: {error}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 192.0.2.{number}/24 dev wire")
            ip(f"-n {name} link set wire addrgenmode none")  # an IPv6 address would be unusable for the first seconds
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        for _ in range(50):
            if all("state UP" in ip(f"-n {name} link show wire") for name in names):
                break
            time.sleep(0.1)
        yield names
    finally:
        for name in made:
            ip(f"netns delete {name}")


def test_ranks_train_over_a_network(hosts, tmp_path):
    over_tcp = "MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp FI_TCP_IFACE=wire".split()
    first, second = (
        ["-n", "1", shutil.which("ip"), "netns", "exec", name, "env", *over_tcp, *runner("training.py")]
        for name in hosts
    )
    code, output = mpiexec(tmp_path, *first, ":", *second)
    assert code == 0 and output.count("passed") == 2, output
    sent = int(ip(f"netns exec {hosts[0]} cat /sys/class/net/wire/statistics/tx_bytes"))
    assert sent > 4000 * 676 * 4  # the long run's steps, weights and bytes
