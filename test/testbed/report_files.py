"""Makes up the report files of a job of any size, for the tests and the benchmark of btl-rdma-report."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

Record = dict[str, Any]

START = 1_800_000_000
SECONDS = 600
PORTS = ("mlx5_0:1", "mlx5_1:1")
SIZES = {64: 50, 256: 20, 1024: 10, 16384: 20}  # the percentage of messages in each class


def bytes_between(rank: int, peer: int) -> int:
    """It falls with the distance, and is not the same in both directions."""
    return (1 << 32) // (abs(rank - peer) + 3) + 4096 * ((7 * rank + 13 * peer) % 101)


def record_of(rank: int, hosts: list[str], per_host: int, peers: Iterable[int]) -> Record:
    by_host: dict[str, list[int]] = {}
    for peer in peers:
        if peer // per_host != rank // per_host:
            by_host.setdefault(hosts[peer // per_host], []).append(peer)
    traffic = []
    for host, ranks in by_host.items():
        sent = [bytes_between(rank, peer) for peer in ranks]
        traffic.append({"ranks": ranks, "messages_sent": [size >> 12 for size in sent], "bytes_sent": sent,
                        "bytes_put": [0] * len(ranks), "bytes_got": [size * 4 for size in sent]})
    messages, size, got = (sum(sum(row[key]) for row in traffic)
                           for key in ("messages_sent", "bytes_sent", "bytes_got"))
    count = sum(len(ranks) for ranks in by_host.values())
    both_ways = {"messages_sent": messages, "bytes_sent": size, "messages_received": messages, "bytes_received": size}
    counters = {**both_ways, "ring_packets_sent": messages // 2, "messages_packed": 0, "puts": 0, "bytes_put": 0,
                "gets": got >> 20, "bytes_got": got, "atomic_operations": 0, "credit_stalls": 3, "peers": count,
                "connections": 2 * count, "connections_closed": count, "recoveries": 0, "cache_hits": got >> 20,
                "cache_misses": 9, "pinned_bytes": 1 << 22, "peak_pinned_bytes": 1 << 24, "gpu_direct_bytes": 0,
                "gpu_staged_bytes": 0, "faults": 0, "unreachable_peers": 0}
    rails = [{"port": port, "fabric": "InfiniBand", "connector": "oob, ibcm",
              **{key: value if port == PORTS[0] else 0 for key, value in both_ways.items()}, "rdma_bytes": got // 2,
              "megabits_per_second": 100_000, "down_at_start": False, "connections": {"oob": count}} for port in PORTS]
    sizes = [{"up_to": up_to, "messages": messages * share // 100, "transfers": 0} for up_to, share in SIZES.items()]
    return {"version": "0.1.0", "job": 17, "rank": rank, "host": hosts[rank // per_host], "outcome": "finished",
            "reason": None, "counters": counters, "rails": rails, "format": 2, "scheduler_job": "4711",
            "job_size": len(hosts) * per_host, "pml": "rdma", "started": START, "ended": START + SECONDS,
            "unused_ports": [], "unreachable_ranks": 0, "unreachable_hosts": [],
            "sizes": [*sizes, {"up_to": 1 << 20, "messages": 0, "transfers": got >> 20}], "fault_totals": [],
            "faults": [], "peers": [{"host": host, **row} for host, row in zip(by_host, traffic)]}


def healthy_job(hosts: list[str], per_host: int = 1,
                peers_of: Callable[[int], Iterable[int]] | None = None) -> Iterator[Record]:
    """Unless `peers_of` gives a rank's peers, it talks to all ranks on other hosts."""
    size = len(hosts) * per_host
    for rank in range(size):
        yield record_of(rank, hosts, per_host, peers_of(rank) if peers_of else range(size))


def flap(record: Record, host: str, port: str, seconds: Iterable[int]) -> Record:
    """Adds what the rank sees when that port goes down for 5 s at each of these times."""
    times = [START + second + record["rank"] % 8 / 100 for second in seconds]
    if record["host"] == host:
        ends = {"port": port, "peer_host": None, "peer_port": None, "cause": "port down"}
    elif any(row["host"] == host for row in record["peers"]):
        ends = {"port": port, "peer_host": host, "peer_port": port, "cause": "no answer"}
    else:
        return record
    record["faults"] += [{"began": time, "seconds": 5, "peer_rank": None, "detail": "", **ends} for time in times]
    record["fault_totals"].append(
        {**ends, "count": len(times), "seconds": 5 * len(times), "first": times[0], "last": times[-1]})
    return record


def write(directory: Path, records: Iterable[Record]) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    for record in records:
        # As in the plugin, each byte of a name becomes one character.
        text = json.dumps(record, ensure_ascii=False).encode().decode("latin-1")
        path = directory / f"btl-rdma.{record['job']}.{record['rank']}.json"
        path.write_text(text if text.isascii() else json.dumps(json.loads(text)))
    return directory
