#include "test/sim/core/fabric.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>

#include "test/sim/core/mailbox.hpp"

namespace btl_rdma::sim {

char* arena_base = nullptr;

namespace {

struct BlockHeader {
    size_t size_class;
    size_t next_free;
};

Process* registered_process = nullptr;
std::atomic<bool> mapped = false;

void map_arena(const char* directory) {
    char path[kPathBytes];
    snprintf(path, sizeof path, "%s/arena", directory);
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0) die("%s: %m", path);
    void* base = mmap(nullptr, kArenaBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (base == MAP_FAILED) die("cannot map %s: %m", path);
    close(fd);
    madvise(base, kArenaBytes, MADV_DONTDUMP);
    arena_base = static_cast<char*>(base);
    mapped.store(true, std::memory_order_release);
}

void attach() {
    const char* directory = getenv(kDirectoryVariable);
    if (!directory) die("%s is not set; start the program with test/sim/run", kDirectoryVariable);
    map_arena(directory);
    pthread_atfork(nullptr, nullptr, [] { registered_process = nullptr; });
}

Ref<Object>& bucket(Kind kind, uint32_t scope, uint32_t number) {
    const uint64_t key = uint64_t{static_cast<uint8_t>(kind)} << 48 | uint64_t{scope} << 32 | number;
    return fabric().index[key * 0x9e3779b97f4a7c15ULL >> 48];
}

}  // namespace

void create_fabric(const char* directory, const Options& options) {
    const int memory = memfd_create("fabric", MFD_CLOEXEC);  // stays open, for others to find under /proc
    const std::string target = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(memory);
    if (memory < 0 || ftruncate(memory, kArenaBytes) != 0 ||
        symlink(target.c_str(), (std::string(directory) + "/arena").c_str()) != 0) {
        die("cannot make the fabric's memory: %m");
    }
    map_arena(directory);
    Fabric& root = fabric();  // a new file reads as zeros, which is every member's starting value
    snprintf(root.directory, sizeof root.directory, "%s", directory);
    root.options = options;
    root.supervisor = getpid();
    root.arena_used = (sizeof root + 63) / 64 * 64;
    root.random_state = options.seed;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&root.mutex, &attributes);
    build_topology();
}

Fabric& fabric() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!mapped.load(std::memory_order_acquire)) pthread_once(&once, attach);
    return *reinterpret_cast<Fabric*>(arena_base);
}

int parse_host(const char* name) {
    if (!name || name[0] != 'n' || name[1] < '1' || name[1] > '9') return -1;
    char* end = nullptr;
    const long number = strtol(name + 1, &end, 10);
    return *end == '\0' && number <= kMaxHosts ? static_cast<int>(number) - 1 : -1;
}

int current_host() {
    const int host = parse_host(getenv(kHostVariable));
    return host < 0 ? 0 : host;
}

Nanoseconds now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * milliseconds(1000) + time.tv_nsec;
}

void block_for(uint64_t span_ms) {
    const Nanoseconds end = now() + milliseconds(span_ms);
    const timespec until{end / milliseconds(1000), end % milliseconds(1000)};
    while (span_ms && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr) == EINTR) continue;
}

bool lock_fabric() {
    const int result = pthread_mutex_lock(&fabric().mutex);
    if (result == EOWNERDEAD) pthread_mutex_consistent(&fabric().mutex);
    return result != EDEADLK;
}

void unlock_fabric() { pthread_mutex_unlock(&fabric().mutex); }

void* allocate(size_t bytes) {
    Fabric& root = fabric();
    const size_t size_class = std::bit_width(bytes + sizeof(BlockHeader) - 1);
    if (size_class >= root.free_blocks.size()) die("%zu bytes do not fit the fabric's memory", bytes);
    size_t offset = root.free_blocks[size_class];
    if (offset) {
        root.free_blocks[size_class] = reinterpret_cast<BlockHeader*>(arena_base + offset)->next_free;
    } else {
        offset = root.arena_used;
        root.arena_used += size_t{1} << size_class;
        if (root.arena_used > kArenaBytes) die("the fabric's memory is used up");
    }
    return new (arena_base + offset) BlockHeader{size_class, 0} + 1;
}

void release(void* block) {
    BlockHeader* header = static_cast<BlockHeader*>(block) - 1;
    size_t& first_free = fabric().free_blocks[header->size_class];
    header->next_free = first_free;
    first_free = reinterpret_cast<char*>(header) - arena_base;
}

Process& this_process() {
    if (registered_process) return *registered_process;
    Process& process = *make<Process>();
    const char* rank = getenv("PMIX_RANK");
    process.pid = getpid();
    process.host = current_host();
    process.rank = rank ? static_cast<int>(strtol(rank, nullptr, 10)) : -1;
    // Where Yama is on, this lets the other processes of the run, and only them, reach our memory.
    prctl(PR_SET_PTRACER, fabric().supervisor);
    fabric().processes.push(&process);
    wake_supervisor_by(0);
    return *(registered_process = &process);
}

uint64_t random_below(uint64_t bound) {
    uint64_t bits = fabric().random_state += 0x9e3779b97f4a7c15ULL;  // SplitMix64
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return bound ? (bits ^ bits >> 31) % bound : 0;
}

bool chance(double probability) {
    constexpr uint64_t kSteps = uint64_t{1} << 32;
    return probability > 0 && static_cast<double>(random_below(kSteps)) < probability * kSteps;
}

bool should_fail(Call call, Process& process) {
    const auto index = static_cast<size_t>(call);
    const Failure& failure = options().failures[index];
    const uint64_t ordinal = ++process.calls[index];
    const bool fails = failure.calls.holds(ordinal) || chance(failure.chance);
    if (fails) trace("call %lu of %s is made to fail", ordinal, kCallNames[index]);
    return fails;
}

void wake_supervisor_by(Nanoseconds time) {
    if (time >= fabric().supervisor_wakes) return;
    fabric().supervisor_wakes = time;
    ring_bell(kSupervisorBell);
}

void enroll(Object& object, Kind kind, Process& owner, uint32_t scope, uint32_t number) {
    object.kind = kind;
    object.owner = &owner;
    object.scope = scope;
    object.number = number;
    object.chain = bucket(kind, scope, number);
    bucket(kind, scope, number) = &object;
    ++owner.live[static_cast<size_t>(kind)];
}

Object* find_object(Kind kind, uint32_t scope, uint32_t number) {
    Object* object = bucket(kind, scope, number);
    while (object && !(object->kind == kind && object->scope == scope && object->number == number)) {
        object = object->chain;
    }
    return object;
}

void discard(Object& object) {
    Ref<Object>* link = &bucket(object.kind, object.scope, object.number);
    while (*link != &object) link = &(*link)->chain;
    *link = object.chain;
    --object.owner->live[static_cast<size_t>(object.kind)];
    release(&object);
}

bool await_acknowledgements(const Object& object) {
    const Nanoseconds deadline = now() + milliseconds(3000);
    while (__atomic_load_n(&object.unacked, __ATOMIC_ACQUIRE) != 0) {
        if (now() > deadline) {
            broken(Rule::kUnackedEvents,
                   "destroying a %s would wait for ever: %u events are not acknowledged",
                   kKindNames[static_cast<size_t>(object.kind)], object.unacked);
            return false;
        }
        usleep(1000);
    }
    return true;
}

}  // namespace btl_rdma::sim
