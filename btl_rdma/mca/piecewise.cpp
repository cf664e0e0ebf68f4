#include "btl_rdma/mca/piecewise.hpp"

#include <algorithm>
#include <mutex>

#include "btl_rdma/base/fifo.hpp"
#include "btl_rdma/mca/handles.hpp"
#include "btl_rdma/mca/module.hpp"
#include "btl_rdma/memory/bounce.hpp"

namespace btl_rdma {

// Each piece travels while the next is being registered.
struct WholeTransfer {
    Transfer rest;
    Caller caller;
    std::size_t piece_bytes;
    std::size_t pieces_in_flight = 0;
    WholeTransfer* next = nullptr;
    std::mutex mutex{};
};

namespace {

constexpr std::size_t kFirstPieceBytes = 256 * 1024;

constinit FreeList whole_transfers(sizeof(WholeTransfer));

// Transfers that can pin nothing and have nothing in flight. The first has the bounce buffer.
constinit Fifo<WholeTransfer> starved;
constinit std::mutex starved_mutex;

std::size_t most_piece_bytes() {
    return std::clamp<std::size_t>(memory().budget() / 8, kBounceBytes, 16 << 20);
}

void copy_piece(std::byte* to, const std::byte* from, std::size_t size) {
    if (!memory().copy(to, from, size))
        end_job("a copy to or from a GPU buffer failed. Look for the GPU runtime's own error");
}

void advance(Transfer& rest, std::size_t bytes) {
    rest.local += bytes;
    rest.remote += bytes;
    rest.length -= bytes;
}

// Goes on until memory cannot be pinned; pieces that finish make room again. The cuts are the same each time,
// so that a buffer that is used again finds its pieces registered.
template <Threading Mode>
void submit_pieces(WholeTransfer& whole) {
    Transfer& rest = whole.rest;
    const unsigned access = rest.kind == TransferKind::kPut ? kPutSourceAccess : kGetSinkAccess;
    while (rest.length > 0 && !rest.failed) {
        Transfer piece = rest;
        piece.length = rest.length < 2 * whole.piece_bytes ? rest.length : whole.piece_bytes;
        piece.local_keys = memory().acquire(piece.local, piece.length, access);
        if (piece.local_keys == nullptr) return;
        if (!submit<Mode>(piece, whole.caller, &whole)) return memory().release(piece.local_keys);
        ++whole.pieces_in_flight;
        advance(rest, piece.length);
        if (4 * whole.piece_bytes <= most_piece_bytes()) whole.piece_bytes *= 4;
    }
}

template <Threading Mode>
void bounce_piece(WholeTransfer& whole) {
    PinnedBlock& bounce = bounce_buffer();
    Transfer piece = whole.rest;
    piece.length = std::min(piece.length, bounce.size);
    if (piece.kind == TransferKind::kPut) copy_piece(bounce.data, piece.local, piece.length);
    piece.local = bounce.data;
    piece.local_keys = &bounce.keys;
    if (!submit<Mode>(piece, whole.caller, &whole)) end_job("out of memory during a transfer");
}

template <Threading Mode>
void queue_for_bounce(WholeTransfer& whole) {
    LockFor<Mode> lock(starved_mutex);
    starved.push_back(&whole);
    if (starved.front() != &whole) return;
    lock.unlock();
    bounce_piece<Mode>(whole);
}

template <Threading Mode>
void finish_bounce(WholeTransfer& whole, const Transfer& piece) {
    if (piece.kind != TransferKind::kPut && !piece.failed)
        copy_piece(whole.rest.local, piece.local, piece.length);
    advance(whole.rest, piece.length);
    LockFor<Mode> lock(starved_mutex);
    starved.pop_front();
    WholeTransfer* next = starved.front();
    lock.unlock();
    if (next != nullptr) bounce_piece<Mode>(*next);
}

template <Threading Mode>
void go_on(WholeTransfer& whole, LockFor<Mode> lock) {
    submit_pieces<Mode>(whole);
    if (whole.pieces_in_flight > 0) return;
    lock.unlock();
    if (whole.rest.length > 0 && !whole.rest.failed) return queue_for_bounce<Mode>(whole);
    whole.caller.tell(whole.rest.failed);
    whole_transfers.give_back<Mode>(&whole);
}

}  // namespace

template <Threading Mode>
bool Piecewise<Mode>::start(const Transfer& transfer, const Caller& caller) {
    void* block = whole_transfers.take<Mode>();
    if (block == nullptr) return false;
    auto& whole =
        *new (block) WholeTransfer{transfer, caller, std::min(kFirstPieceBytes, most_piece_bytes())};
    go_on<Mode>(whole, LockFor<Mode>(whole.mutex));
    return true;
}

template <Threading Mode>
void Piecewise<Mode>::finish_piece(WholeTransfer& whole, const Transfer& piece) {
    const bool was_bounced = piece.local_keys == &bounce_buffer().keys;
    was_bounced ? finish_bounce<Mode>(whole, piece) : memory().release(piece.local_keys);
    LockFor<Mode> lock(whole.mutex);
    if (!was_bounced) --whole.pieces_in_flight;
    if (piece.failed) whole.rest.failed = true;
    go_on<Mode>(whole, std::move(lock));
}

template struct Piecewise<Threading::kSingle>;
template struct Piecewise<Threading::kMultiple>;

void free_whole_transfers() {
    while (!starved.empty()) starved.pop_front();
    whole_transfers.clear();
}

}  // namespace btl_rdma
