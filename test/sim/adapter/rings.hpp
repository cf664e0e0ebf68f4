// What a ConnectX knows of the queues that lie in a program's memory.
#pragma once

#include <sys/types.h>

#include <array>

#include "test/sim/core/arena.hpp"

namespace btl_rdma::sim {

struct Cq;
struct Mailbox;
struct Qp;
struct Uar;

constexpr uint32_t kWqeBlock = 64;  // the unit of a send queue
constexpr uint32_t kLargestWqe = 1024;
constexpr uint32_t kLargestReceiveWqe = 512;

// The layout of a UAR page.
constexpr uint32_t kUarBytes = 4096;
constexpr uint32_t kFirstRegister = 0x800;
constexpr uint32_t kBlueFlameBytes = 256;  // a register has two such halves
constexpr uint32_t kRegistersPerUar = 2;

struct Ring {
    uint64_t buffer;
    uint64_t record;  // the address of the doorbell record's word for this queue
    uint32_t entries;
    uint32_t stride;

    [[nodiscard]] uint64_t address_of(uint32_t index) const {
        return buffer + uint64_t{index % entries} * stride;
    }
};

struct ReceiveRing : Ring {
    uint16_t fetched;
    uint16_t unfetched;  // when the record was last read
    uint16_t head;       // a shared queue is a linked list
    bool overrun;
};

struct SendRing : Ring {
    Ref<SendRing> next;
    Ref<Qp> qp;
    Ref<Uar> uar;
    uint32_t user_index;  // by which a CQE names the queue pair
    int shared_register;  // its number among those that the kernel deals out, or -1
    uint16_t fetched;
    uint16_t reported;  // a program can know only of the blocks before this one that they are free
    uint32_t sweeps_unrung;
    bool deaf;
    // Scatter to CQE: how much of a read's response and of a received send may go there, and those bytes.
    uint32_t response_room;
    uint32_t payload_room;
    std::array<char, 64> response;
    std::array<char, 64> payload;
};

struct CompletionRing : Ring {
    Ref<CompletionRing> next;
    Ref<Cq> cq;
    Ref<Uar> uar;
    uint32_t produced;
    uint32_t consumed;   // when the record was last read
    uint32_t solicited;  // `produced` after the last solicited or failed completion
    uint32_t events_raised;
    uint32_t events_read;
    bool ignores_overrun;
};

// A page of doorbells, in the file that stands for the device.
struct Uar {
    Ref<Uar> next;
    Ref<Mailbox> context;  // null once no queue uses the page
    pid_t pid;
    int fd;
    uint32_t page;
    Queue<SendRing> send_rings;
    Queue<CompletionRing> completion_rings;
    char* mapping;  // the supervisor's
};

// What the supervisor's thread for the adapters shares with the programs.
struct Engine {
    Queue<Uar> uars;
    uint32_t calls;     // a futex, on which it sleeps
    uint32_t answered;  // a futex: `calls` as it was before the last round
    uint32_t settled;   // the same, for the last round that left nothing under way
};

inline bool fits_cqe(uint64_t length, uint32_t room) { return length != 0 && length <= room; }

}  // namespace btl_rdma::sim
