#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "btl_rdma/memory/memory.hpp"
#include "btl_rdma/transport/flow/frag.hpp"

namespace btl_rdma {

// Buffers of one size, pinned a slab at a time and kept until something else needs the room.
class FragPool {
  public:
    struct Shape {
        std::size_t frag_bytes;
        std::size_t per_slab;
        unsigned access;
        Claim claim;
        std::size_t slabs_kept;  // `trim` leaves so many
    };

    FragPool(Memory& memory, const Shape& shape) : memory_(memory), shape_(shape) {}
    FragPool(const FragPool&) = delete;
    FragPool& operator=(const FragPool&) = delete;

    [[nodiscard]] bool empty() const { return free_ == nullptr; }
    [[nodiscard]] bool has_two() const { return free_ != nullptr && free_->next != nullptr; }
    [[nodiscard]] bool has(std::size_t count) const;
    [[nodiscard]] bool has_grown() const { return slabs_.size() > shape_.slabs_kept; }
    [[nodiscard]] std::size_t slab_bytes() const { return stride() * shape_.per_slab; }
    // `grow` adds a slab, and `provide` adds slabs until `count` frags are free. Both return false if no more
    // can be pinned.
    [[gnu::cold]] bool grow(Claim claim) noexcept;
    bool grow() noexcept { return grow(shape_.claim); }
    bool provide(std::size_t count) noexcept;
    [[nodiscard]] std::string explain_shortage() const { return memory_.explain_shortage(slab_bytes()); }
    // Unpins the slabs of which no frag is in use.
    void trim() noexcept;

    template <class Function>
    void for_each(const Function& function) {
        for (const auto& slab : slabs_) for_each_in(*slab, function);
    }

    Frag* take() {
        Frag* frag = free_;
        free_ = frag->next;
        return frag;
    }
    [[nodiscard]] bool owns(const Frag& frag) const { return frag.free_list == &free_; }

  private:
    [[nodiscard]] std::size_t stride() const { return round_up(sizeof(Frag) + shape_.frag_bytes, 64); }
    template <class Function>
    void for_each_in(PinnedBlock& slab, const Function& function) const {
        for (std::size_t i = 0; i < shape_.per_slab; ++i)
            function(*reinterpret_cast<Frag*>(slab.data + i * stride()));
    }

    Frag* free_ = nullptr;
    Memory& memory_;
    Shape shape_;
    std::vector<std::unique_ptr<PinnedBlock>> slabs_;
};

}  // namespace btl_rdma
