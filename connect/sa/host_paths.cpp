#include "connect/sa/host_paths.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <span>
#include <string_view>

namespace btl_rdma::sa {

HostPaths::HostPaths(const std::string& directory, const Port& port) {
    const std::string name =
        "btl_rdma.paths." + gid_text(with_prefix_of({}, port.gid)) + "." + hex_text(port.pkey);
    if (!directory.empty())
        file_ =
            UniqueFd(open((directory + "/" + name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!file_) file_ = UniqueFd(memfd_create(name.c_str(), MFD_CLOEXEC));
}

// A lock is one byte, far from any other destination's. It need not lie within the file.
int HostPaths::set_lock(const Gid& destination, short type) {
    const std::string_view bytes(reinterpret_cast<const char*>(destination.data()), destination.size());
    flock range{};
    range.l_type = type;
    range.l_whence = SEEK_SET;
    range.l_start = static_cast<off_t>(std::hash<std::string_view>{}(bytes) >> 2);
    range.l_len = 1;
    return fcntl(file_.get(), F_SETLK, &range) == 0 ? 0 : errno;
}

bool HostPaths::try_lock(const Gid& destination) {
    const int error_number = set_lock(destination, F_WRLCK);
    return error_number != EAGAIN && error_number != EACCES;
}

void HostPaths::unlock(const Gid& destination) { set_lock(destination, F_UNLCK); }

// This reads other entries without their locks, but only their destinations, which never change.
std::optional<off_t> HostPaths::find(const Gid& destination) {
    std::array<Entry, 64> entries;
    while (!offsets_.contains(destination)) {
        const ssize_t bytes = pread(file_.get(), entries.data(), sizeof entries, indexed_bytes_);
        if (bytes < static_cast<ssize_t>(sizeof(Entry))) return std::nullopt;
        for (const Entry& entry : std::span(entries).first(bytes / sizeof(Entry))) {
            offsets_.emplace(entry.path.destination(), indexed_bytes_);
            indexed_bytes_ += sizeof entry;
        }
    }
    return offsets_.at(destination);
}

std::optional<HostPaths::Entry> HostPaths::read(const Gid& destination) {
    const std::optional<off_t> offset = find(destination);
    Entry entry;
    if (!offset || pread(file_.get(), &entry, sizeof entry, *offset) != sizeof entry) return std::nullopt;
    return entry;
}

// If the file system is full, the next look-up only asks again.
void HostPaths::write(const Entry& entry) {
    const std::optional<off_t> offset = find(entry.path.destination());
    // With O_APPEND, Linux ignores the offset.
    fcntl(file_.get(), F_SETFL, offset ? 0 : O_APPEND);
    std::ignore = pwrite(file_.get(), &entry, sizeof entry, offset.value_or(0));
}

}  // namespace btl_rdma::sa
