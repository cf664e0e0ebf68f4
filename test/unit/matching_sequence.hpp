// Random calls on the engines of a fake network, each compared with a naive matcher.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "btl_rdma/base/biased_lock.hpp"

namespace btl_rdma::matching::fake {

// Runs the sequences of the seeds below `count`, and returns how many of them had each kind of event. Throws
// std::runtime_error, with the seed, at the first disagreement.
std::map<std::string, std::size_t> compare_sequences(std::uint32_t count, const ServiceGuard& service);

}  // namespace btl_rdma::matching::fake
