# shellcheck shell=bash
# For suites that rewire the emulated hosts, or act on a running job. Source it after suite.sh.
# shellcheck disable=SC2154

# on_both COMMAND: runs the shell command on both hosts, where @ stands for the host's number.
on_both() {
    remote n2 "${1//@/2}" &
    local other=$!
    bash -c "${1//@/1}" && wait $other
}

# rewire DEVICES: both rails as at boot, with these devices.
rewire() {
    # shellcheck disable=SC2016
    on_both 'ip link del eth1.7 2>/dev/null
        tc qdisc | while read -r _ kind _ _ link _; do
            case $kind in ingress) tc qdisc del dev $link ingress ;; tbf) tc qdisc del dev $link root ;; esac
        done
        for link in 1 2; do
            echo "addr flush dev eth$link scope global"; echo "neigh flush dev eth$link"
            echo "addr add 10.77.$link.@/24 dev eth$link"; echo "link set eth$link mtu 4200 up"
        done | ip -batch -
        for link in eth1 eth2; do grep -q 1 /sys/class/net/$link/carrier || cable $link in; done'
    devices "$1"
}
trap 'rewire none; rm -rf "$scratch"' EXIT

# set_link INTERFACE up|down: the carrier, at both ends.
set_link() { on_both "cable $1 $(if [ "$2" = up ]; then echo in; else echo out; fi)"; }
# lose INTERFACE PERCENT [PROTOCOL]: of the packets that arrive, so that no sender is told.
lose() {
    on_both "tc qdisc del dev $1 ingress 2>/dev/null; [ $2 = 0 ] || { tc qdisc add dev $1 ingress &&
        tc filter add dev $1 ingress protocol ${3-all} prio 1 u32 match u32 0 0 action $(
        if (($2 == 100)); then echo drop; else echo "pass random netrand drop $((100 / ($2 + !$2)))"; fi
    ); }"
}

bytes_received_on() { cat "/sys/class/net/$1/statistics/rx_bytes"; }

# await_traffic INTERFACE: until 2 MiB more have arrived there.
await_traffic() {
    local goal=$(($(bytes_received_on "$1") + (2 << 20))) deadline=$((SECONDS + 90))
    while (($(bytes_received_on "$1") < goal)); do
        if ((SECONDS > deadline)) || ! kill -0 "$job" 2>/dev/null; then echo "# no traffic on $1" && return 1; fi
        sleep 0.3
    done
}

# start_job ARGUMENT...: as launch_cases, for a case of test/mpi/script_cases.cpp. Returns when it is under way.
start_job() {
    signals=$(mktemp -d -p "$scratch")
    (
        launch_cases "${@:1:$#-1}" --signals "$signals" --limit 300 "${@: -1}"
        result=$?
        echo "$output" >"$signals/output"
        exit $result
    ) &
    job=$!
    until [ -e "$signals/1.0" ] || ! kill -0 $job 2>/dev/null; do sleep 0.2; done
}

release_job() { mkdir -p "$signals/1.1"; }

# await_job: captures what it printed.
await_job() {
    wait "$job"
    status=$? output=$(cat "$signals/output")
    return $status
}

finish_job() { release_job && await_job; }
