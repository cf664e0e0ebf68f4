#include "test/sim/core/dma.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace btl_rdma::sim {
namespace {

pid_t own_pid() { return this_process().pid; }

// A raw call, because a sanitizer's wrapper would take the device's accesses for the program's.
Copied cross(long call, const Buffer& here, const Buffer& there) {
    const long moved =
        syscall(call, there.pid, here.parts.data(), here.count, there.parts.data(), there.count, 0);
    if (moved == static_cast<long>(here.length)) return Copied::kAll;
    if (moved < 0 && errno == ESRCH) return Copied::kProcessGone;
    if (moved < 0 && errno != EFAULT) die("cannot reach the memory of process %d: %m", there.pid);
    return Copied::kUnmapped;
}

void split_tail(Buffer& buffer, uint64_t tail) {
    iovec& last = buffer.parts[buffer.count - 1];
    if (last.iov_len <= tail) return;
    last.iov_len -= tail;
    buffer.parts[buffer.count++] = {static_cast<char*>(last.iov_base) + last.iov_len, tail};
}

}  // namespace

void Buffer::add(uint64_t address, uint64_t bytes) {
    if (bytes == 0) return;
    parts[count++] = {reinterpret_cast<void*>(address), bytes};  // NOLINT(performance-no-int-to-ptr)
    length += bytes;
}

Buffer Buffer::slice(uint64_t offset, uint64_t bytes) const {
    Buffer result;
    result.pid = pid;
    for (size_t i = 0; i < count && result.length < bytes; ++i) {
        const uint64_t skipped = std::min<uint64_t>(offset, parts[i].iov_len);
        offset -= skipped;
        result.add(reinterpret_cast<uint64_t>(parts[i].iov_base) + skipped,
                   std::min(parts[i].iov_len - skipped, bytes - result.length));
    }
    return result;
}

Buffer own_buffer(const void* data, uint64_t bytes) {
    Buffer buffer;
    buffer.pid = own_pid();
    buffer.add(reinterpret_cast<uint64_t>(data), bytes);
    return buffer;
}

Copied copy_piece(const Buffer& from, const Buffer& to) {
    if (from.pid == own_pid()) return cross(SYS_process_vm_writev, from, to);
    if (to.pid == own_pid()) return cross(SYS_process_vm_readv, to, from);
    static std::array<char, 1 << 16> staging;  // guarded by the fabric's lock
    Copied result = Copied::kAll;
    for (uint64_t done = 0; done < from.length && result == Copied::kAll; done += staging.size()) {
        const Buffer stage = own_buffer(staging.data(), std::min(from.length - done, staging.size()));
        result = cross(SYS_process_vm_readv, stage, from.slice(done, stage.length));
        if (result == Copied::kAll)
            result = cross(SYS_process_vm_writev, stage, to.slice(done, stage.length));
    }
    return result;
}

Copied copy_in_order(const Buffer& from, const Buffer& to) {
    constexpr uint64_t kMostPerCall = uint64_t{1} << 30;
    for (uint64_t done = 0; done < from.length; done += kMostPerCall) {
        const Buffer source = from.slice(done, kMostPerCall);
        Buffer target = to.slice(done, source.length);
        split_tail(target, 8);
        split_tail(target, 1);
        if (const Copied result = copy_piece(source, target); result != Copied::kAll) return result;
    }
    return Copied::kAll;
}

Copied copy_scrambled(const Buffer& from, const Buffer& to) {
    // Up to 256 bytes go one by one. Of more, the 64 at each end do, and the middle goes in 128 pieces.
    constexpr uint64_t kEdge = 64;
    constexpr uint64_t kMiddle = 128;
    constexpr uint64_t kPieces = 2 * kEdge + kMiddle;
    const uint64_t pieces = std::min(from.length, kPieces);
    const auto start = [&](uint64_t piece) {
        if (from.length <= kPieces || piece <= kEdge) return piece;
        if (piece >= kEdge + kMiddle) return from.length - (kPieces - piece);
        return kEdge + (from.length - 2 * kEdge) * (piece - kEdge) / kMiddle;
    };
    std::array<uint16_t, kPieces> order{};
    for (uint64_t i = 0; i < pieces; ++i) {
        order[i] = i;
        std::swap(order[i], order[random_below(i + 1)]);
    }
    const uint64_t pause = random_below(pieces * 32);  // now and then, let a reader on this core look
    for (uint64_t i = 0; i < pieces; ++i) {
        const uint64_t offset = start(order[i]);
        const uint64_t bytes = start(order[i] + 1) - offset;
        const Copied result = copy_piece(from.slice(offset, bytes), to.slice(offset, bytes));
        if (result != Copied::kAll) return result;
        if (i == pause) sched_yield();
    }
    return Copied::kAll;
}

}  // namespace btl_rdma::sim
