#include <endian.h>

#include <utility>

#include "test/sim/adapter/engine.hpp"
#include "test/sim/adapter/queues.hpp"
#include "test/sim/core/dma.hpp"

namespace btl_rdma::sim {
namespace {

Uar& use_uar(Mailbox& context, int fd, uint32_t page) {
    Queue<Uar>& uars = fabric().engine.uars;
    for (Uar* uar = uars.front(); uar; uar = uar->next) {
        if (uar->context == &context && uar->page == page) return *uar;
    }
    Uar& uar = *make<Uar>();
    uar.context = &context;
    uar.pid = context.owner->pid;
    uar.fd = fd;
    uar.page = page;
    uars.push(&uar);
    wake_engine();
    return uar;
}

// The engine frees it, since only it can unmap it.
void abandon_if_unused(Uar& uar) {
    if (uar.send_rings.size() + uar.completion_rings.size() == 0) uar.context = nullptr;
}

}  // namespace

void add_ring(Qp& qp, const Ring& ring, int fd, uint32_t page) {
    qp.ring = make<SendRing>();
    static_cast<Ring&>(*qp.ring) = ring;
    qp.ring->qp = &qp;
    qp.ring->uar = &use_uar(*qp.context, fd, page);
    qp.ring->uar->send_rings.push(qp.ring);
}

void add_ring(Cq& cq, const Ring& ring, int fd, uint32_t page) {
    cq.ring = make<CompletionRing>();
    static_cast<Ring&>(*cq.ring) = ring;
    cq.ring->cq = &cq;
    cq.ring->uar = &use_uar(*cq.context, fd, page);
    cq.ring->uar->completion_rings.push(cq.ring);
}

void remove_ring(Qp& qp) {
    if (!qp.ring) return;
    qp.ring->uar->send_rings.remove(qp.ring);
    abandon_if_unused(*qp.ring->uar);
    release(std::exchange(qp.ring, nullptr));
}

void remove_ring(Cq& cq) {
    if (!cq.ring) return;
    cq.ring->uar->completion_rings.remove(cq.ring);
    abandon_if_unused(*cq.ring->uar);
    release(std::exchange(cq.ring, nullptr));
}

void rewind_rings(Qp& qp) {
    if (!qp.ring) return;
    qp.ring->fetched = qp.ring->reported = qp.receives.ring.fetched = 0;
    qp.ring->deaf = qp.receives.ring.overrun = false;
}

bool read_memory(const Object& object, uint64_t address, void* out, size_t bytes) {
    Buffer source;
    source.pid = object.owner->pid;
    source.add(address, bytes);
    return copy_piece(source, own_buffer(out, bytes)) == Copied::kAll;
}

// The kernel may copy byte by byte, so a word counts only when two readings agree.
std::optional<uint32_t> read_record(const Object& object, uint64_t address) {
    std::array<uint32_t, 2> words{};
    Buffer source;
    source.pid = object.owner->pid;
    source.add(address, sizeof words[0]);
    source.add(address, sizeof words[1]);
    do {
        if (copy_piece(source, own_buffer(words.data(), sizeof words)) != Copied::kAll) return std::nullopt;
    } while (words[0] != words[1]);
    return be32toh(words[0]);
}

}  // namespace btl_rdma::sim
