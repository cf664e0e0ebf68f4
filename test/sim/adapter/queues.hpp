// How a ConnectX reads work requests (WQEs) from a program's memory, and writes completions (CQEs) there.
// What a request then does is up to the core, as on every other device.
#pragma once

#include <optional>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

// rings.cpp
// `fd` is the owner's descriptor for the device, and `page` the UAR's place in that file.
void add_ring(Qp& qp, const Ring& ring, int fd, uint32_t page);
void add_ring(Cq& cq, const Ring& ring, int fd, uint32_t page);
// These three do nothing on other devices.
void remove_ring(Qp& qp);
void remove_ring(Cq& cq);
void rewind_rings(Qp& qp);
// Both fail if the owner has ended.
bool read_memory(const Object& object, uint64_t address, void* out, size_t bytes);
std::optional<uint32_t> read_record(const Object& object, uint64_t address);

// send_queue.cpp
// Takes what the doorbell record announces and starts on it. Returns the number of WQEs.
uint32_t fetch_requests(Qp& qp);
bool has_unfetched_requests(const Qp& qp);
void report_missing_doorbell(const Qp& qp);

// receive_queue.cpp
bool fetch_receive(Qp& qp);

// completion_queue.cpp
bool is_full(Cq& cq);
void write_cqe(Cq& cq, const Qp& qp, const Completion& completion, bool solicited);
// Reads how far the program has got, and checks that it has taken only what was its own.
void read_consumer_index(Cq& cq);
// `command` is the word that goes to both the record and the UAR.
void arm(Cq& cq, uint32_t command);

}  // namespace btl_rdma::sim
