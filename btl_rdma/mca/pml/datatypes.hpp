// Turns MPI's address, count and datatype into the engine's Buffer.
#pragma once

#include "btl_rdma/mca/pml/state.hpp"

namespace btl_rdma::pml {

struct Elements {
    const void* address;
    std::size_t count;
    ompi_datatype_t* datatype;

    // Whether they are contiguous in host memory, at a glance. Some that are not plain are so as well.
    [[nodiscard, gnu::always_inline]] bool are_plain() const {
        return (datatype->super.flags & state().plain_flag) != 0;
    }
    [[nodiscard]] bool are_contiguous() const;
    [[nodiscard]] bool are_contiguous_on_host() const;
    // For contiguous elements. The address may be MPI_BOTTOM, which is null.
    [[nodiscard, gnu::always_inline]] std::span<std::byte> bytes() const {
        return {
            reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) + datatype->super.true_lb),
            count * datatype->super.size};
    }
};

enum class Direction : bool { kSend, kReceive };

// Packs or unpacks by a convertor. The datatype must outlast it.
class ConvertorPacker final : public matching::Packer {
  public:
    ConvertorPacker(opal_convertor_t& room, const Elements& elements, Direction direction);
    ~ConvertorPacker() { OBJ_DESTRUCT(&convertor_); }
    ConvertorPacker(const ConvertorPacker&) = delete;
    ConvertorPacker& operator=(const ConvertorPacker&) = delete;

    [[nodiscard]] bool is_contiguous_on_gpu() const override { return is_contiguous_on_gpu_; }
    std::size_t pack(std::size_t offset, std::span<std::byte> to) override;
    void unpack(std::size_t offset, Bytes from) override;

  private:
    using Convert = std::int32_t(opal_convertor_t*, iovec*, std::uint32_t*, std::size_t*);
    std::size_t convert(Convert* step, std::size_t offset, Bytes packed);

    opal_convertor_t& convertor_;
    bool is_contiguous_on_gpu_ = false;
};

}  // namespace btl_rdma::pml
