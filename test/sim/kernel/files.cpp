// Stands in for the system calls by which libibverbs finds a device and talks to it.
#undef _FORTIFY_SOURCE  // it would define some of them inline

#include "test/sim/kernel/files.hpp"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "test/sim/adapter/queues.hpp"
#include "test/sim/core/calls.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/queues.hpp"
#include "test/sim/kernel/command.hpp"
#include "test/sim/kernel/next.hpp"
#include "test/sim/kernel/traps.hpp"

namespace btl_rdma::sim {
namespace {

constexpr std::string_view kDevicePrefix = "/dev/infiniband/uverbs";
constexpr std::string_view kClassPrefix = "/sys/class/infiniband";

struct Descriptor {
    pid_t owner;  // a child inherits the table and none of the objects
    DeviceFile* device;
    Mailbox* events;
};

std::array<Descriptor, 1 << 20> descriptors;  // sparse: only what is touched costs memory

// 0 if the descriptor is not the driver's.
pid_t owner_of(int fd) {
    if (static_cast<size_t>(fd) >= descriptors.size()) return 0;
    return std::atomic_ref(descriptors[fd].owner).load(std::memory_order_acquire);
}

ino_t inode_of(int fd) {
    struct stat status {};
    return fstatat(fd, "", &status, AT_EMPTY_PATH) == 0 ? status.st_ino : 0;
}

Descriptor* find_descriptor(int fd) {
    const pid_t owner = owner_of(fd);
    return owner != 0 && owner == getpid() ? &descriptors[fd] : nullptr;
}

// A child may have closed the descriptor in a way that is not seen here, and used the number again.
DeviceFile* inherited_device_file(int fd) {
    if (owner_of(fd) == 0) return nullptr;
    DeviceFile* file = descriptors[fd].device;
    return file && inode_of(fd) == file->inode ? file : nullptr;
}

void add_descriptor(int fd, DeviceFile* device, Mailbox* events) {
    if (static_cast<size_t>(fd) >= descriptors.size()) die("descriptor %d is beyond the table", fd);
    descriptors[fd].device = device;
    descriptors[fd].events = events;
    std::atomic_ref(descriptors[fd].owner).store(getpid(), std::memory_order_release);
}

int failure(int error) {
    errno = error;
    return -1;
}

// The C library declares that no path is null, and yet answers one with EFAULT. This keeps the test.
bool starts_with(const char* path, std::string_view prefix) {
    const char* volatile unknown = path;
    return unknown && strncmp(path, prefix.data(), prefix.size()) == 0;
}

// The numbers differ between hosts, so that libibverbs notices when a test moves to another.
Device* device_at(const char* path) {
    const size_t id = strtoul(path + kDevicePrefix.size(), nullptr, 10);
    Device* device = id < fabric().device_count ? &fabric().devices[id] : nullptr;
    return device && device->host == current_host() && !device->removed ? device : nullptr;
}

// UCX spells out /sys, where libibverbs asks ibv_get_sysfs_path.
template <class Call>
int on_this_host(const char* path, Call call) {
    if (starts_with(path, kDevicePrefix)) return device_at(path) ? call("/dev/null") : failure(ENOENT);
    if (!starts_with(path, kClassPrefix)) return call(path);
    char moved[PATH_MAX];
    snprintf(moved, sizeof moved, "%s/n%d%s", fabric().directory, current_host() + 1, path + strlen("/sys"));
    return call(moved);
}

// Amends what fstat has said, and passes on its result.
int as_device(int fd, struct stat* status, int result) {
    if (const DeviceFile* file = result == 0 ? device_file(fd) : nullptr) {
        status->st_mode = S_IFCHR | 0666;
        status->st_rdev = makedev(kUverbsMajor, kFirstUverbsMinor + file->device->id);
    }
    return result;
}

// With --exact-bus the file stays empty, so that each store to a UAR raises SIGBUS.
int open_device(Device& device) {
    constexpr off_t kAllUars = off_t{kUarBytes} << 17;
    const int fd = memfd_create("uverbs", MFD_CLOEXEC);
    if (fd < 0) return -1;
    auto* file = new DeviceFile{fd, inode_of(fd), &device, nullptr, 0, 0, {}};
    if (options().exact_bus)
        trap_stores(*file);
    else if (ftruncate(fd, kAllUars) != 0)
        die("cannot make the UARs: %m");
    add_descriptor(fd, file, nullptr);
    return fd;
}

// Queues that are left stay for the count of leaks, but the adapter lets go of their memory.
void close_device(DeviceFile* file) {
    if (options().exact_bus) forget_stores(*file);
    if (const Guard guard; file->context && file->context->users != 0) {
        for_each_object(Kind::kQp, [&](Object& object) {
            auto& qp = static_cast<Qp&>(object);
            if (qp.context != file->context) return;
            reset_qp(qp);
            remove_ring(qp);
        });
        for_each_object(Kind::kCq, [&](Object& object) {
            if (auto& cq = static_cast<Cq&>(object); cq.context == file->context) remove_ring(cq);
        });
    }
    delete file;
}

// Returns whether that has closed the descriptor too.
bool close_events(Mailbox& mailbox) {
    const Guard guard;
    if (mailbox.users != 0) return false;
    remove_verbs_object(mailbox);
    return true;
}

ssize_t read_event(Mailbox& mailbox, void* out, size_t room) {
    const bool completions = mailbox.kind == Kind::kCompChannel;
    const size_t size = completions ? sizeof(ib_uverbs_comp_event_desc) : sizeof(ib_uverbs_async_event_desc);
    if (room < size) return failure(EINVAL);
    ib_uverbs_async_event_desc event{};  // a completion event is its first field
    const int result = receive_letter(mailbox, [&](const Letter& letter) {
        event.element = letter.subject ? reinterpret_cast<uint64_t>(letter.subject->handle) : letter.value;
        event.event_type = letter.type;
        if (completions) ++static_cast<Cq&>(*letter.subject).ring->events_read;
    });
    if (result != 0) return -1;
    memcpy(out, &event, size);
    return static_cast<ssize_t>(size);
}

}  // namespace

DeviceFile* device_file(int fd) {
    const Descriptor* descriptor = find_descriptor(fd);
    return descriptor ? descriptor->device : nullptr;
}

Mailbox* event_file(int fd) {
    const Descriptor* descriptor = find_descriptor(fd);
    return descriptor ? descriptor->events : nullptr;
}

void add_event_file(Mailbox& mailbox) { add_descriptor(mailbox.fd, nullptr, &mailbox); }

ibv_context* open_library_context(Device& device) {
    ibv_device** list = ibv_get_device_list(nullptr);
    if (!list) return nullptr;
    ibv_context* context = nullptr;
    for (ibv_device** entry = list; *entry; ++entry) {
        if (strcmp((*entry)->name, device.name) == 0) context = ibv_open_device(*entry);
    }
    ibv_free_device_list(list);
    const Guard guard;
    if (context) device_file(context->cmd_fd)->context->library_owned = true;
    return context;
}

extern "C" {

int open(const char* path, int flags, ...) {
    static constinit Next<int(const char*, int, ...)> next("open");
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (Device* device = starts_with(path, kDevicePrefix) ? device_at(path) : nullptr)
        return open_device(*device);
    return on_this_host(path, [=](const char* moved) { return next(moved, flags, mode); });
}

int stat(const char* path, struct stat* out) noexcept {
    static constinit Next<int(const char*, struct stat*)> next("stat");
    return on_this_host(path, [=](const char* moved) { return next(moved, out); });
}

int access(const char* path, int mode) noexcept {
    static constinit Next<int(const char*, int)> next("access");
    return on_this_host(path, [=](const char* moved) { return next(moved, mode); });
}

int fstat(int fd, struct stat* out) noexcept {
    static constinit Next<int(int, struct stat*)> next("fstat");
    return as_device(fd, out, next(fd, out));
}

// A program that was built for a C library before 2.33 calls these two.
int __xstat(int version, const char* path, struct stat* out) noexcept {
    static constinit Next<int(int, const char*, struct stat*)> next("__xstat");
    return on_this_host(path, [=](const char* moved) { return next(version, moved, out); });
}

int __fxstat(int version, int fd, struct stat* out) noexcept {
    static constinit Next<int(int, int, struct stat*)> next("__fxstat");
    return as_device(fd, out, next(version, fd, out));
}

// libibverbs looks in sysfs only if it cannot ask by netlink.
int socket(int domain, int type, int protocol) noexcept {
    static constinit Next<int(int, int, int)> next("socket");
    return domain == AF_NETLINK && protocol == NETLINK_RDMA ? failure(EPROTONOSUPPORT)
                                                            : next(domain, type, protocol);
}

ssize_t read(int fd, void* out, size_t room) {
    static constinit Next<ssize_t(int, void*, size_t)> next("read");
    Mailbox* mailbox = event_file(fd);
    return mailbox ? read_event(*mailbox, out, room) : next(fd, out, room);
}

ssize_t write(int fd, const void* data, size_t size) {
    static constinit Next<ssize_t(int, const void*, size_t)> next("write");
    DeviceFile* file = device_file(fd);
    if (!file) file = inherited_device_file(fd);
    if (!file) return next(fd, data, size);
    const int error = execute(*file, {static_cast<const char*>(data), size});
    return error ? failure(error) : static_cast<ssize_t>(size);
}

int close(int fd) {
    static constinit Next<int(int)> next("close");
    if (Descriptor* descriptor = find_descriptor(fd)) {
        std::atomic_ref(descriptor->owner).store(0);
        if (descriptor->device)
            close_device(descriptor->device);
        else if (close_events(*descriptor->events))
            return 0;
    }
    return next(fd);
}

}  // extern "C"
}  // namespace btl_rdma::sim
