// The root of the shared state. One lock guards all of it; unless noted, functions expect it to be held.
// Nothing may call malloc or free under it: a memory hook could deregister memory and take it again.
#pragma once

#include <pthread.h>

#include "test/sim/core/objects.hpp"
#include "test/sim/core/rules.hpp"

namespace btl_rdma::sim {

constexpr const char* kDirectoryVariable = "BTL_RDMA_SIM_DIR";
constexpr const char* kHostVariable = "BTL_RDMA_SIM_HOST";
constexpr size_t kPathBytes = 256;

struct CmId;
struct CmMessage;

struct Fabric {
    char directory[160];  // first, so that nothing that is pointed to has offset zero
    Options options;
    pid_t supervisor;
    pthread_mutex_t mutex;
    size_t arena_used;
    std::array<size_t, 33> free_blocks;
    uint64_t random_state;
    std::array<uint32_t, kRuleNames.size()> broken;
    uint64_t breaks;
    uint64_t corruptible;  // payloads so far that --corrupt has counted
    uint64_t sa_queries;
    uint64_t sa_path_records;
    std::array<HostCounts, kMaxHosts> hosts;

    Nanoseconds supervisor_wakes;
    Nanoseconds next_delayed;  // when a request that only waits for the clock is due, or 0
    Nanoseconds first_connection;
    Nanoseconds first_resolution;
    Queue<Process> processes;
    Queue<Qp> stalled;
    Queue<CmMessage> cm_messages;
    std::array<Queue<CmId>, 4096> bound_ids;  // see ids_bound_near
    uint32_t last_number;
    uint32_t last_cm_port;
    uint16_t lids_given;
    Engine engine;

    uint32_t device_count;
    uint32_t port_count;
    std::array<Device, size_t{kMaxHosts} * kMaxRails * 3> devices;
    std::array<Port, size_t{kMaxHosts} * kMaxRails * 6> ports;
    std::array<Ref<Object>, 1 << 16> index;
};

// These need no lock.
void create_fabric(const char* directory, const Options& options);
Fabric& fabric();
inline const Options& options() { return fabric().options; }
int parse_host(const char* name);  // "n1" is 0; -1 for any other form
int current_host();
Nanoseconds now();
// Sleeps as a driver does, through any signal. The lock must not be held.
void block_for(uint64_t span_ms);

bool lock_fabric();  // false if this thread holds the lock already
void unlock_fabric();

class Guard {
  public:
    Guard() {
        if (!lock_fabric()) die("the fabric was entered again from a signal handler or a hook");
    }
    ~Guard() { unlock_fabric(); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
};

Process& this_process();
uint64_t random_below(uint64_t bound);
bool chance(double probability);
bool should_fail(Call call, Process& process = this_process());
void wake_supervisor_by(Nanoseconds time);

void enroll(Object& object, Kind kind, Process& owner, uint32_t scope, uint32_t number);
Object* find_object(Kind kind, uint32_t scope, uint32_t number);
void discard(Object& object);

template <class T>
T& make_object(Kind kind, void* handle) {
    T& object = *make<T>();
    object.handle = handle;
    enroll(object, kind, this_process(), 0, ++fabric().last_number);
    return object;
}

// The visitor may discard the object that it is given, and no other.
template <class Visitor>
void for_each_object(Kind kind, Visitor visit) {
    for (Object* object : fabric().index) {
        while (object) {
            Object* following = object->chain;
            if (object->kind == kind) visit(*object);
            object = following;
        }
    }
}

// Called without the lock. Returns false if the wait took too long, which breaks a rule.
bool await_acknowledgements(const Object& object);

// Destroying or moving an object waits for its events to be acknowledged. `work` then runs under the lock.
template <class Work>
auto once_acknowledged(const Object& object, const Work& work) {
    for (;;) {
        const bool has_given_up = !await_acknowledgements(object);
        const Guard guard;
        // Another thread may have taken an event since.
        if (has_given_up || object.unacked == 0) return work();
    }
}

}  // namespace btl_rdma::sim
