// How many receive buffers a sender may use without hearing back. It keeps the last for urgent frags.
#pragma once

#include <cstdint>

namespace btl_rdma {

constexpr std::uint32_t kCreditsPrivateRq = 3;  // where each credit needs a posted buffer of its own
constexpr std::uint32_t kCreditsSrq = 17;       // where an empty SRQ only makes the sender retry
constexpr std::uint32_t kCreditsWithRing = 33;  // for a busy peer
constexpr std::uint32_t kCreditsBulk = 95;      // so that large frags fill the link while credits come back
constexpr std::uint32_t kMostCredits = 189;     // the same, where they come back late

}  // namespace btl_rdma
