#include "btl_rdma/memory/kernel_watch.hpp"

#include "btl_rdma_config.h"

#if BTL_RDMA_HAVE_USERFAULTFD
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <span>

#include "btl_rdma/base/thread.hpp"
#include "btl_rdma/base/unique_fd.hpp"

namespace btl_rdma {
namespace {

// These kernel constants are spelt out, since the running kernel may be newer than the headers.
constexpr int kUserModeOnly = 1;                     // what an ordinary user may ask for; Linux 5.11
constexpr std::uint64_t kAnyKindOfMemory = 1 << 15;  // UFFD_FEATURE_WP_ASYNC; Linux 6.7
struct WriteProtect {
    uffdio_range range;
    std::uint64_t mode;
};
constexpr unsigned long kWriteProtectRequest = _IOWR(UFFDIO, 6, WriteProtect);

// Each call of `watch` earns the right to read so many lines of /proc/self/maps. That keeps its mean cost
// independent of the number of mappings.
constexpr std::int64_t kLookUpLinesPerRequest = 1024;
constexpr std::int64_t kMostLineCredit = 256 * kLookUpLinesPerRequest;
constexpr std::uint64_t kReclaimLinesPerRequest = 16;

UniqueFd open_events() {
    constexpr std::uint64_t kEvents =
        UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
    for (const int mode : {kUserModeOnly, 0}) {
        for (const std::uint64_t features : {kEvents | kAnyKindOfMemory, kEvents}) {
            UniqueFd events(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | mode)));
            uffdio_api api{.api = UFFD_API, .features = features, .ioctls = 0};
            if (events && ioctl(events.get(), UFFDIO_API, &api) == 0) return events;
        }
    }
    return {};
}

AddressRange range_lost(const uffd_msg& message) {
    if (message.event == UFFD_EVENT_REMAP)
        return {message.arg.remap.from, message.arg.remap.from + message.arg.remap.len};
    return {message.arg.remove.start, message.arg.remove.end};
}

// The kernel lets only one userfaultfd watch a mapping, so a process has one watch.
std::atomic<KernelWatch*> the_watch{nullptr};

}  // namespace

std::unique_ptr<KernelWatch> KernelWatch::start(UnmapLog& log) noexcept {
    try {
        UniqueFd events = open_events();
        return events ? std::make_unique<KernelWatch>(log, std::move(events)) : nullptr;
    } catch (const std::exception&) {
        return nullptr;
    }
}

KernelWatch::KernelWatch(UnmapLog& log, UniqueFd events)
    : log_(log), events_(std::move(events)), stop_(eventfd(0, EFD_CLOEXEC)), line_credit_(kMostLineCredit) {
    static const int fork_handler = pthread_atfork(nullptr, nullptr, close_in_child);
    check(fork_handler, "cannot follow fork");
    if (!stop_) throw Error("cannot make an event descriptor", errno);
    if (KernelWatch* none = nullptr; !the_watch.compare_exchange_strong(none, this)) {
        throw Error("this process is already watched");
    }
    try {
        listener_ = start_thread(&KernelWatch::listen, this);
    } catch (...) {
        the_watch = nullptr;
        throw;
    }
}

KernelWatch::~KernelWatch() {
    the_watch = nullptr;
    stopping_ = true;
    eventfd_write(stop_.get(), 1);
    listener_.join();
}

// A forked child's copy of the userfaultfd would keep the watch alive after the parent has ended it, and the
// parent's unmapping would then wait for a reader that never comes.
void KernelWatch::close_in_child() {
    if (KernelWatch* watch = the_watch.exchange(nullptr)) watch->events_ = UniqueFd();
}

// The listener thread. A thread that unmaps watched memory waits for it, perhaps inside `free`, so it takes
// no lock and allocates nothing.
void KernelWatch::listen() noexcept {
    std::array<pollfd, 2> sources{{{events_.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}}};
    std::array<uffd_msg, 16> messages{};
    std::size_t unmappings = 0;
    while (!stopping_) {
        if (poll(sources.data(), sources.size(), -1) <= 0 || sources[0].revents == 0) continue;
        if ((sources[0].revents & POLLNVAL) != 0) sources[0].fd = -1;
        log_.begin_late_notes();
        const ssize_t length = std::max<ssize_t>(read(sources[0].fd, messages.data(), sizeof messages), 0);
        for (const uffd_msg& message : std::span(messages).first(length / sizeof(uffd_msg))) {
            log_.note(range_lost(message));
            if (message.event != UFFD_EVENT_REMOVE) ++unmappings;
        }
        log_.end_late_notes();
        if (unmappings < kUnmappingsPerCount) continue;
        unmappings = 0;
        stop_if_fragmented();
    }
    // The userfaultfd is closed before this thread ends. An ending thread discards its stack, which may lie
    // in a watched mapping, and it would then wait for itself.
    events_ = UniqueFd();
}

// Ends all watches if they have split too many mappings. The listener thread does this, since a program may
// go on unmapping for ever without calling MPI.
void KernelWatch::stop_if_fragmented() noexcept {
    if (listener_mappings_.count_fragments() <= kMostFragments) return;
    is_fragmented_ = true;
    const UniqueFd fresh = open_events();
    if (!fresh) return;
    log_.begin_late_notes();
    // Closing the old userfaultfd ends all its watches at once. Other threads go on using the number.
    dup3(fresh.get(), events_.get(), O_CLOEXEC);
    log_.note(AddressRange::everything());
    log_.end_late_notes();
}

KernelWatch::Outcome KernelWatch::watch(AddressRange range) {
    if (!mappings_.is_available()) return Outcome::kUnwatchable;
    if (is_known_to_be_watched(range)) return Outcome::kWatched;
    reclaim_edges_if_due();
    const std::size_t most_edges = allowance_.limit_for(range);
    line_credit_ = std::min(line_credit_ + kLookUpLinesPerRequest, kMostLineCredit);
    if (is_fragmented_ || line_credit_ < 0) return Outcome::kDeclined;
    // For a buffer that may never be used again, it is not worth reading /proc/self/maps just to see whether
    // it is already watched.
    const bool is_first_use = most_edges < WatchAllowance::kMostEdges;
    if (is_first_use && !mappings_.can_query() && allowance_.edges() + 2 > most_edges)
        return Outcome::kDeclined;
    return start_watching(range, most_edges);
}

bool KernelWatch::is_known_to_be_watched(AddressRange range) {
    constexpr std::size_t kRemembered = 32;
    // The kernel, the listener and the log are asked in the order in which news of an unmapping travels, so
    // that none slips between the questions.
    const bool is_changing = is_unmapping() || log_.expects_late_notes();
    const std::uint64_t changes = log_.changes();
    if (changes != std::exchange(changes_seen_, changes) || is_changing || watched_.size() == kRemembered)
        watched_.clear();
    return std::any_of(watched_.begin(), watched_.end(),
                       [&](AddressRange known) { return known.contains(range); });
}

void KernelWatch::reclaim_edges_if_due() {
    if (requests_until_reclaim_ > 0) --requests_until_reclaim_;
    const bool is_short = is_fragmented_ || allowance_.edges() + 2 > WatchAllowance::kEdgesAtFirstUse;
    if (requests_until_reclaim_ > 0 || !is_short) return;
    const std::uint64_t lines_before = mappings_.lines_read();
    allowance_.reclaim(mappings_);
    if (is_fragmented_ && mappings_.count_fragments() <= kMostFragments) is_fragmented_ = false;
    requests_until_reclaim_ = (mappings_.lines_read() - lines_before) / kReclaimLinesPerRequest;
}

KernelWatch::Outcome KernelWatch::start_watching(AddressRange range, std::size_t most_edges) {
    const std::uint64_t lines_before = mappings_.lines_read();
    const std::optional<AddressRange> whole = mappings_.around(range);
    line_credit_ -= static_cast<std::int64_t>(mappings_.lines_read() - lines_before);
    if (!whole) return Outcome::kDeclined;
    const std::size_t new_edges = allowance_.new_edges_of(*whole);
    if (new_edges > 0 && allowance_.edges() + new_edges > most_edges) return Outcome::kDeclined;

    // Known edges may belong to a mapping that has been replaced, so the kernel is always asked.
    // No page is ever write-protected, so this mode brings the events and no faults.
    uffdio_register request{
        .range = {whole->begin, whole->size()}, .mode = UFFDIO_REGISTER_MODE_WP, .ioctls = 0};
    if (ioctl(events_.get(), UFFDIO_REGISTER, &request) != 0)
        return errno == ENOMEM || errno == EBUSY ? Outcome::kDeclined : Outcome::kUnwatchable;
    allowance_.add_edges_of(*whole);
    watched_.push_back(*whole);
    return Outcome::kWatched;
}

bool KernelWatch::is_unmapping() const noexcept {
    // The kernel answers any write-protect request with EAGAIN during an unmapping, before it sees that the
    // range is empty.
    WriteProtect nothing{};
    return ioctl(events_.get(), kWriteProtectRequest, &nothing) != 0 && errno == EAGAIN;
}

}  // namespace btl_rdma

#else

namespace btl_rdma {

std::unique_ptr<KernelWatch> KernelWatch::start(UnmapLog&) noexcept { return nullptr; }
KernelWatch::~KernelWatch() = default;
KernelWatch::Outcome KernelWatch::watch(AddressRange) { return Outcome::kUnwatchable; }
bool KernelWatch::is_unmapping() const noexcept { return false; }

}  // namespace btl_rdma

#endif
