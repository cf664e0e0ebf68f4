// Payloads chosen to fool the reader of a ring. They bite hardest where bytes land out of order.
#include <algorithm>
#include <array>
#include <random>

#include "btl_rdma/transport/wire/seal.hpp"
#include "test/mpi/harness.hpp"

namespace btl_rdma::test {
namespace {

using Bytes = std::vector<std::byte>;
using Payload = Bytes (*)(std::uint32_t number);

constexpr std::size_t kSlotBytes = 64;
constexpr std::uint32_t kBurst = 4;

// Both ends make the same payloads. A burst is answered before the next, so the receiver is polling as it
// lands.
void run_laps(Payload payload) {
    ping_pong(200);
    const Counter frags("ring_packets_sent");
    const std::size_t goal = (job.full ? 100 : 5) * kRingBytes;
    std::uint32_t number = 0;
    for (std::size_t moved = 0; moved < goal; ++number) {
        const Bytes expected = payload(number);
        moved += kHeaderBytes + expected.size();
        if (job.leads()) {
            send(expected.data(), expected.size(), job.partner());
        } else {
            Bytes arrived(expected.size(), std::byte{0xA5});
            receive(arrived.data(), arrived.size(), job.partner());
            check(arrived == expected, "message %u of %zu bytes arrived wrong", number, expected.size());
        }
        if (number % kBurst == 0)
            job.leads() ? receive(nullptr, 0, job.partner()) : send(nullptr, 0, job.partner());
    }
    if (job.leads()) frags.expect_at_least(number / 2);
}

// Uneven, so that each lap's frags begin inside the payloads of the lap before.
std::size_t uneven_size(std::uint32_t number) { return 1 + number * 397 % (number % 16 == 0 ? 8000 : 290); }

std::array<std::byte, kSlotBytes> sealed_frag(std::uint32_t sequence) {
    alignas(kLineBytes) std::array<std::byte, kSlotBytes> frag{};
    fill(frag.data(), frag.size(), sequence);
    auto& header = *reinterpret_cast<FragHeader*>(frag.data());
    header.sequence = sequence;
    header.length = static_cast<std::uint16_t>(frag.size());
    header.kind = static_cast<std::uint8_t>(FragKind::kMessage);
    seal(frag.data(), frag.size());
    return frag;
}

// The headers ahead of a payload are of an even length, so one shift in 32 puts these on slot boundaries.
Bytes forged_packets(std::uint32_t number) {
    Bytes bytes(uneven_size(number));
    for (std::size_t at = 2 * std::size_t{number} % kSlotBytes; at + kSlotBytes <= bytes.size();
         at += kSlotBytes) {
        std::ranges::copy(sealed_frag(number + static_cast<std::uint32_t>(at)), &bytes[at]);
    }
    return bytes;
}

// Like a ring in which nothing has landed, but for one bit.
Bytes nearly_zero(std::uint32_t number) {
    Bytes bytes(uneven_size(number));
    if (number % 3 != 0) bytes[number % 3 == 1 ? bytes.size() - 1 : number % bytes.size()] = std::byte{1};
    return bytes;
}

// The greatest sum, and so the smallest seal.
Bytes all_ones(std::uint32_t number) { return Bytes(uneven_size(number), std::byte{0xFF}); }

// Each lands on one of the last lap with the same length and sum, which differs only by two swapped bytes.
Bytes like_the_last_lap(std::uint32_t number) {
    Bytes bytes(256 - kSlotBytes + 1);
    fill(bytes.data(), bytes.size(), 0);
    std::minstd_rand random(number + 1);
    const std::size_t first = random() % bytes.size();
    std::swap(bytes[first], bytes[random() % bytes.size()]);
    return bytes;
}

Bytes ordinary(std::uint32_t number) {
    Bytes bytes(uneven_size(number));
    fill(bytes.data(), bytes.size(), number);
    return bytes;
}

const Case granted("ring/busy_peers_get_one", [] {
    const Counter frags("ring_packets_sent");
    ping_pong(400);
    frags.expect_at_least(100);
});

const Case plain("ring/ordinary_payloads", [] { run_laps(ordinary); });
const Case forged("ring/payloads_of_sealed_packets", [] { run_laps(forged_packets); });
const Case zeros("ring/payloads_of_zeros", [] { run_laps(nearly_zero); });
const Case ones("ring/payloads_of_ones", [] { run_laps(all_ones); });
const Case repeated("ring/payloads_like_the_last_lap", [] { run_laps(like_the_last_lap); });

}  // namespace
}  // namespace btl_rdma::test
