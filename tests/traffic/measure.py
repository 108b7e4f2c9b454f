#!/usr/bin/env python3
"""Drains a node of ./real-cluster under traffic, and counts the requests that are lost. Needs Python 3.11.

  short      one drain with no flag of a single replica and a spread pair
  shapes     --surge on several Services for one pod, selectors on other labels, and replicas under a budget
  interrupt  SIGKILL and SIGINT at each step of --surge, each followed by a rerun or by --undo
  roll       a roll with no flag, whose command kills each node's kubelet and containers for 15 s
  protect    kubectl drain of each node in turn, alone and beside protect; it prints a table too
  compare    the table of docs/benchmarks.md

It exits 1 if the plugin loses a request to a workload that can run a second pod. Beside another
drainer some are lost, so `protect` exits 1 only if a Deployment is ever without a ready pod.
"""
import argparse
import asyncio
import itertools
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean

sys.dont_write_bytecode = True
from client import all_answer, under_traffic
from cluster import NODE, OTHER_NODES, Cluster, Workload, is_ready, wait_until

SINGLE = Workload("single", "One replica")
STRICT = Workload("strict", "One replica, `maxUnavailable: 0`", max_unavailable=0)
SPREAD = Workload("spread", "Two replicas on two nodes", elsewhere=1)
STATEFUL = Workload("stateful", "StatefulSet of one", kind="StatefulSet")
DAEMON = Workload("daemon", "A DaemonSet", elsewhere=len(OTHER_NODES), kind="DaemonSet")
COMPARED = [SINGLE, Workload("pre-stop", "One replica, preStop sleep of 5 s", pre_stop_seconds=5),
            Workload("together", "Two replicas on the node", on_node=2), SPREAD, STATEFUL]
SHAPES = [
    STRICT,
    Workload("many", "Three Services on one pod", labels={"tier": "front", "team": "a"},
             selectors=({"app": "many"}, {"tier": "front"}, {"app": "many", "team": "a"})),
    Workload("other", "A selector on another label", labels={"role": "api"}, selectors=({"role": "api"},)),
    Workload("three", "Three replicas on the node, `maxUnavailable: 1`", on_node=3, max_unavailable=1),
    Workload("pair", "StatefulSet on two nodes", elsewhere=1, kind="StatefulSet")]
PROTECTED = [workload for workload in COMPARED if workload.kind == "Deployment"]
UPGRADE = ["sh", "-ec", 'for node; do kubectl drain "$node" --timeout=120s; kubectl uncordon "$node"; done', "sh", NODE, *OTHER_NODES]
# The line after which the signal is sent, and how many seconds later.
STEPS = [("surging pod default/strict", 0.0), ("taking pod default/strict", 0.0), ("taking pod default/strict", 2.0),
         ("evicting pod default/strict", 0.0), ("cordoned", 0.0)]


@dataclass
class Result:
    seconds: float
    lost: Counter[str]

    @property
    def is_lossless(self) -> bool:
        return set(self.lost) <= {STATEFUL.name}


def run(command: list[str]) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=400)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} exited {done.returncode}:\n{done.stdout}{done.stderr}")


def drain(cluster: Cluster, command: list[str]) -> None:
    run(command)
    if cluster.pods_on_node():
        raise RuntimeError(f"{' '.join(command)} left pods on {NODE}")


def roll_with_reboots(cluster: Cluster, plugin: str) -> None:
    """Fails unless each node is off once, only while it is cordoned, and no other is out meanwhile."""
    nodes = {NODE, *OTHER_NODES}
    folder = Path(os.environ["REAL_CLUSTER"])
    reboot = ["sh", "-c", 'echo >"$REAL_CLUSTER/$SAFEOPS_NODE/power"']
    rebooted: set[str] = set()
    with subprocess.Popen([plugin, "roll", *sorted(nodes), "--ignore-daemonsets", "--", *reboot], stdin=subprocess.DEVNULL) as roll:
        while roll.poll() is None:
            off = {node for node in nodes if (folder / node / "off").exists()}
            cordoned = cluster.cordoned()
            if len(cordoned) > 1 or not off <= cordoned:
                roll.kill()
                raise RuntimeError(f"{sorted(off)} were off while {sorted(cordoned)} were cordoned")
            rebooted |= off
            time.sleep(0.25)
    if roll.returncode or rebooted != nodes:
        raise RuntimeError(f"the roll exited {roll.returncode}, having rebooted {sorted(rebooted)}")


def interrupt(command: list[str], step: tuple[str, float], sent: signal.Signals, sequel: Callable[[], None]) -> None:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        if not any(step[0] in line for line in child.stdout or []):
            raise RuntimeError(f"the drain never printed {step[0]!r}")
        time.sleep(step[1])
        child.send_signal(sent)
        child.communicate()
    sequel()


def measure(cluster: Cluster, label: str, workloads: list[Workload], action: Callable[[], None]) -> Result:
    def timed() -> float:
        time.sleep(1)
        start = time.monotonic()
        action()
        seconds = time.monotonic() - start
        wait_until("the workloads are whole", lambda: cluster.is_whole(workloads))
        time.sleep(2)  # for the proxies to catch up
        return seconds

    services = cluster.deploy(workloads)
    wait_until("the Services answer", lambda: all_answer(services))
    seconds, sent, lost = asyncio.run(under_traffic(timed, services))
    print(f"{label}: {seconds:.0f} s, lost {lost.total()} of {sent} requests", dict(lost) or "", flush=True)
    cluster.clear()
    return Result(seconds, lost)


def compare(cluster: Cluster, commands: dict[str, list[str]], rounds: int) -> list[Result]:
    """Prints the table, and returns the results of the last command."""
    columns: dict[str, list[Result]] = {label: [] for label in commands}
    for _, (label, command) in itertools.product(range(rounds), commands.items()):
        columns[label].append(measure(cluster, label, COMPARED, partial(drain, cluster, command)))
    rows = [["Requests lost", *(f"`{label}`" for label in commands)], ["---"] * (len(commands) + 1)]
    for workload in COMPARED:
        rows.append([workload.title, *(f"{mean(result.lost[workload.name] for result in column):.0f}" for column in columns.values())])
    rows.append(["Seconds taken", *(f"{mean(result.seconds for result in column):.0f}" for column in columns.values())])
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n")
    return list(columns.values())[-1]


def upgrade(cluster: Cluster, command: list[str], workloads: list[Workload], down: set[str]) -> None:
    """Runs the command, and adds to `down` each workload that is seen with no ready pod meanwhile."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as child:
        while child.poll() is None:
            serving = {pod["metadata"]["labels"]["app"] for pod in cluster.pods() if is_ready(pod)}
            down |= {workload.name for workload in workloads} - serving
            time.sleep(0.2)  # a server takes two seconds to start, so no gap is missed
    if child.returncode:
        raise RuntimeError(f"{command[0]} exited {child.returncode}")


def protect(cluster: Cluster, plugin: str, rounds: int) -> bool:
    """Prints the table, and returns whether the plugin kept every workload up."""
    protected = [plugin, "protect", "--all", "--surge", "--", *UPGRADE]
    runs = {"alone": (UPGRADE, PROTECTED), "protect": (protected, [*PROTECTED, STRICT])}
    results: dict[str, list[Result]] = {label: [] for label in runs}
    down: dict[str, set[str]] = {label: set() for label in runs}
    for _, (label, (command, workloads)) in itertools.product(range(rounds), runs.items()):
        results[label].append(measure(cluster, label, workloads, partial(upgrade, cluster, command, workloads, down[label])))

    def cell(label: str, workload: Workload) -> str:
        if workload not in runs[label][1]:
            return "Not run: it would hang"
        lost = ", ".join(str(result.lost[workload.name]) for result in results[label])
        return f"{lost}; down" if workload.name in down[label] else lost

    print("| Requests lost | `kubectl drain` alone | Beside `protect --surge` |\n|---|---|---|")
    for workload in [*PROTECTED, STRICT]:
        print(f"| {workload.title} | {cell('alone', workload)} | {cell('protect', workload)} |")
    seconds = [", ".join(f"{result.seconds:.0f}" for result in results[label]) for label in runs]
    print(f"| Seconds taken | {seconds[0]} | {seconds[1]} |")
    return not down["protect"]


def interruptions(cluster: Cluster, surge: list[str], undo: list[str]) -> list[Result]:
    sequels = {"--undo": partial(run, undo), "rerun": partial(drain, cluster, surge)}
    return [measure(cluster, f"{sent.name} {step[1]:.0f} s after {step[0]!r}, then {name}", [STRICT, SPREAD],
                    partial(interrupt, surge, step, sent, sequels[name]))
            for step, sent, name in itertools.product(STEPS, (signal.SIGKILL, signal.SIGINT), sequels)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("test", choices=["short", "shapes", "interrupt", "roll", "protect", "compare"])
    parser.add_argument("plugin", type=Path, help="a build of kubectl-safeops")
    parser.add_argument("--rounds", type=int, default=3, help="for shapes, roll, protect and compare (default: 3)")
    options = parser.parse_args()
    if not options.plugin.is_file() or options.rounds < 1:
        parser.error("give a build that exists, and at least one round")
    if "REAL_CLUSTER" not in os.environ:
        script = Path(__file__).resolve().with_name("real-cluster")
        os.execv(script, [str(script), sys.executable, *sys.argv])

    cluster, plain = Cluster(), [str(options.plugin.resolve()), "drain", NODE]
    surge = [*plain, "--surge"]
    if options.test == "protect":
        return 0 if protect(cluster, plain[0], options.rounds) else 1
    if options.test == "compare":
        commands = {"kubectl drain": ["kubectl", "drain", NODE], "kubectl safeops drain": plain}
        results = compare(cluster, commands, options.rounds)
    elif options.test == "interrupt":
        results = interruptions(cluster, surge, [*plain, "--undo"])
    elif options.test == "roll":
        roll = partial(roll_with_reboots, cluster, plain[0])
        results = [measure(cluster, "roll", [SINGLE, SPREAD, SHAPES[3], DAEMON], roll) for _ in range(options.rounds)]
    else:
        rounds = [SHAPES] * options.rounds if options.test == "shapes" else [[SINGLE, SPREAD]]
        command = surge if options.test == "shapes" else plain
        results = [measure(cluster, " ".join(command[1:]), workloads, partial(drain, cluster, command)) for workloads in rounds]
    return 0 if all(result.is_lossless for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
