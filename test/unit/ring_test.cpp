// Seeded property tests of what decides that a write has landed: the seal, the ring and the credit slot word.
#include "btl_rdma/transport/flow/ring.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <numeric>
#include <random>

#include "btl_rdma/transport/flow/copy.hpp"
#include "btl_rdma/transport/wire/ack_word.hpp"
#include "btl_rdma/transport/wire/seal.hpp"

namespace btl_rdma {
namespace {

struct alignas(64) Slot {
    std::array<std::byte, kFragBytes> bytes{};
};

// Payloads of mostly zeros are the hard case, since a byte that has not landed reads as zero.
Slot sealed_frag(std::size_t length, unsigned zeros_in_16, std::mt19937& random) {
    Slot frag;
    for (std::size_t i = 0; i < length; ++i)
        frag.bytes[i] = random() % 16 < zeros_in_16 ? std::byte{} : static_cast<std::byte>(random());
    reinterpret_cast<FragHeader*>(frag.bytes.data())->length = static_cast<std::uint16_t>(length);
    seal(frag.bytes.data(), length);
    return frag;
}

TEST(Seal, HoldsExactlyWhenEveryByteHasLanded) {
    std::mt19937 random(1);
    for (unsigned round = 0; round < 600; ++round) {
        const std::size_t length = kHeaderBytes + random() % (round % 50 == 0  ? 1200
                                                              : round % 2 == 0 ? 300
                                                                               : 40);
        const Slot frag = sealed_frag(length, round % 17, random);
        std::vector<std::size_t> order(sealed_bytes(length));
        std::iota(order.begin(), order.end(), 0);
        std::shuffle(order.begin(), order.end(), random);
        auto missing = std::ranges::count_if(frag.bytes, [](std::byte one) { return one != std::byte{}; });
        Slot slot;
        for (const std::size_t at : order) {
            slot.bytes[at] = frag.bytes[at];
            if (frag.bytes[at] != std::byte{}) --missing;
            ASSERT_EQ(landed_length(slot.bytes.data()), missing == 0 ? length : 0) << "round " << round;
        }
        clear_slot(slot.bytes.data(), length);
        ASSERT_EQ(slot.bytes, Slot().bytes);
    }
}

TEST(Seal, IsTheSameOnEveryProcessor) {
    std::mt19937 random(2);
    for (std::size_t length = kHeaderBytes; length <= kFragBytes; length += length < 256 ? 1 : 500) {
        Slot frag = sealed_frag(length, 0, random);
        // Every other frag has the highest sum that it can have.
        if (length % 2 == 0) frag.bytes.fill(std::byte{0xff});
        std::uint32_t by_bytes = 0;
        for (std::size_t at = sizeof(Le32); at < sealed_bytes(length); ++at)
            by_bytes += std::to_integer<std::uint32_t>(frag.bytes[at]);
        EXPECT_EQ(sum_after_seal(frag.bytes.data(), length), by_bytes);
        EXPECT_EQ(sum_after_seal<SumByWords>(frag.bytes.data(), length), by_bytes);
    }
}

TEST(Ring, WriterMeetsReaderAndNeverOverwrites) {
    std::vector<std::byte> block(kRingBlockBytes);
    RingWriter writer(reinterpret_cast<std::uintptr_t>(block.data()), 1);
    RingReader reader(block.data());
    std::deque<std::pair<std::size_t, std::uint32_t>> in_flight;
    std::mt19937 random(3);
    for (int frag = 0; frag < 5000; ++frag) {
        const std::size_t length = kHeaderBytes + random() % (frag % 3 == 0 ? kMaxBodyBytes + 1 : 200);
        while (!writer.has_room_for(length)) {
            const auto [old_length, span] = in_flight.front();
            in_flight.pop_front();
            ASSERT_EQ(std::count(reader.next(), reader.next() + old_length, std::byte{1}), old_length);
            std::fill_n(reader.next(), old_length, std::byte{});
            reader.advance(old_length);
            writer.release(span);
        }
        auto* place = reinterpret_cast<std::byte*>(writer.next_address());
        ASSERT_LE(place + length, block.data() + block.size());
        ASSERT_EQ(std::count(place, place + length, std::byte{}), length);
        std::fill_n(place, length, std::byte{1});
        in_flight.emplace_back(length, writer.advance(length));
    }
}

TEST(AckWord, ATornWordGivesOneOfItsCountsOrNothing) {
    std::mt19937_64 random(4);
    for (int round = 0; round < 2000; ++round) {
        const std::uint64_t known = random() >> (1 + random() % 63), sent = known + kMaxFragsInFlight;
        const std::uint64_t newer = known + 1 + random() % kMaxFragsInFlight;
        const std::uint64_t older = newer - 1 - random() % std::min<std::uint64_t>(newer, 1000);
        ASSERT_EQ(decode_ack(encode_ack(newer), known, sent), newer);
        for (unsigned landed = 0; landed < 256; ++landed) {
            std::uint64_t mask = 0;
            for (unsigned byte = 0; byte < 8; ++byte) mask |= (landed >> byte & 1) * (0xffULL << 8 * byte);
            const std::uint64_t count =
                decode_ack((encode_ack(newer) & mask) | (encode_ack(older) & ~mask), known, sent);
            ASSERT_TRUE(count == known || count == older || count == newer) << "round " << round;
        }
    }
}

TEST(CopyShort, CopiesEverySizeAndNoMore) {
    std::array<std::byte, 302> from{};
    std::ranges::generate(from, [next = 0]() mutable { return static_cast<std::byte>(1 + next++ % 255); });
    for (std::size_t size = 0; size <= 300; ++size) {
        decltype(from) to{}, expected{};
        copy_short(to.data() + 1, from.data(), size);
        std::copy_n(from.begin(), size, expected.begin() + 1);
        ASSERT_EQ(to, expected) << size;
    }
}

}  // namespace
}  // namespace btl_rdma
