// What one rank did, as its report file and the job's summary hold it. docs/report-format.md has the
// meanings.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace btl_rdma::report {

// A file with no "format" key has version 1.
inline constexpr std::uint32_t kFormatVersion = 2;

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

enum class Outcome : std::uint8_t {
    kFinished,
    kNotUsed,     // the plugin stepped aside, or another PML took the messages
    kFailed,      // the transport ended the job
    kTerminated,  // the launcher ended the rank
    kExited,      // the rank ended itself without MPI_Finalize
    kRunning,     // the file was written along the way, and the rank has written no later one
};
inline constexpr auto kOutcomeNames =
    std::to_array<std::string_view>({"finished", "not used", "failed", "terminated", "exited", "running"});

enum class Cause : std::uint8_t {
    kPortDown,      // this rank saw its own port go down, so the fault is certainly there
    kDeviceFailed,  // this rank's device failed, was reset or was removed
    kNoAnswer,      // packets stopped, at either port or between them
    kDisconnected,  // the peer gave the connection up, and later made a new one or was reached again
    kAccessError,   // a buffer or a window was freed while in use, which is the program's fault
    kOther,
};
inline constexpr auto kCauseNames = std::to_array<std::string_view>(
    {"port down", "device failed", "no answer", "disconnected", "access error", "other"});

struct Rail {
    std::string port;  // "mlx5_0:1"
    std::string fabric;
    std::string connectors;                 // those that can serve the port: "oob, ibcm"
    std::uint32_t megabits_per_second = 0;  // 0 if it is not known
    bool was_down_at_start = false;
    std::uint64_t messages_sent = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t messages_received = 0;
    std::uint64_t bytes_received = 0;
    std::uint64_t rdma_bytes = 0;
    // How many connections each connector has made on this port.
    std::map<std::string, std::uint64_t> connections_by_connector;

    bool operator==(const Rail&) const = default;
};

// A port of the host that is no rail.
struct UnusedPort {
    std::string port;
    std::string reason;

    bool operator==(const UnusedPort&) const = default;
};

// The traffic with the peers on one host. The vectors are columns of equal length, with a row for each peer.
struct HostTraffic {
    std::string host;
    std::vector<std::uint32_t> ranks;
    std::vector<std::uint64_t> messages_sent;
    std::vector<std::uint64_t> bytes_sent;
    std::vector<std::uint64_t> bytes_put;  // these went to the peer
    std::vector<std::uint64_t> bytes_got;  // these came from the peer

    bool operator==(const HostTraffic&) const = default;
};

// The messages sent, and the RDMA transfers begun, of more than `up_to` / 2 and at most `up_to` bytes.
struct SizeClass {
    std::uint64_t up_to = 0;  // a power of two
    std::uint64_t messages = 0;
    std::uint64_t transfers = 0;

    bool operator==(const SizeClass&) const = default;
};

// A port or a device of this rank that went down, or a connection that broke for another reason.
struct Fault {
    Time began;
    std::optional<std::chrono::milliseconds> length;  // nothing if it had not ended
    std::string port;
    // The other end. A fault of this rank's own port or device has none, since it concerns all peers.
    std::optional<std::uint32_t> peer_rank;
    std::string peer_host;
    std::string peer_port;
    Cause cause = Cause::kOther;
    std::string detail;

    bool operator==(const Fault&) const = default;
};

// All faults between two ports with one cause. Unlike the list of faults, this leaves none out.
struct FaultTotal {
    std::string port;
    std::string peer_host;  // empty for a fault of this rank's own port or device
    std::string peer_port;
    Cause cause = Cause::kOther;
    std::uint64_t count = 0;
    std::chrono::milliseconds length{0};  // up to the record's end, for a fault that had not ended
    Time first;
    Time last;

    bool operator==(const FaultTotal&) const = default;
};

struct Record {
    std::string version;    // the plugin's
    std::uint32_t job = 0;  // Open MPI's
    std::string scheduler_job;
    std::uint32_t rank = 0;
    std::uint32_t job_size = 0;  // 0 if it is not known
    std::string host;
    std::string pml;  // the one that Open MPI chose, or empty
    std::optional<Time> started;
    std::optional<Time> ended;
    Outcome outcome = Outcome::kFinished;
    std::string reason;
    std::map<std::string, std::uint64_t, std::less<>> counters;
    std::vector<Rail> rails;
    std::vector<UnusedPort> unused_ports;
    // The ranks on other hosts that this one could not reach by RDMA, so that it fell back, and their hosts.
    std::uint64_t unreachable_ranks = 0;
    std::vector<std::string> unreachable_hosts;
    std::vector<HostTraffic> peers;
    std::vector<SizeClass> sizes;  // only those that are not empty, from small to large
    std::vector<Fault> faults;     // the first and the latest, if there were many
    std::vector<FaultTotal> fault_totals;

    bool operator==(const Record&) const = default;
};

}  // namespace btl_rdma::report
