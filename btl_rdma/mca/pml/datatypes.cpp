#include "btl_rdma/mca/pml/datatypes.hpp"

namespace btl_rdma::pml {

bool Elements::are_contiguous() const {
    const std::uint16_t flags = datatype->super.flags;
    return (flags & OPAL_DATATYPE_FLAG_NO_GAPS) != 0 ||
           (count == 1 && (flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0);
}

bool Elements::are_contiguous_on_host() const {
    if (bytes().empty()) return true;
    if (!are_contiguous()) return false;
    if (state().plain_flag != 0) return true;
    if constexpr (kOnlyConvertorKnowsGpu) {
        opal_convertor_t convertor;
        const ConvertorPacker packer(convertor, *this, Direction::kSend);
        return (convertor.flags & kDeviceMemoryFlags) == 0;
    }
    return !may_be_gpu_memory(bytes().data());
}

ConvertorPacker::ConvertorPacker(opal_convertor_t& room, const Elements& elements, Direction direction)
    : convertor_(room) {
    OBJ_CONSTRUCT(&convertor_, opal_convertor_t);
    const auto prepare = direction == Direction::kSend ? opal_convertor_copy_and_prepare_for_send
                                                       : opal_convertor_copy_and_prepare_for_recv;
    if (kOnlyConvertorKnowsGpu || !elements.are_contiguous()) {
        prepare(ompi_mpi_local_convertor, &elements.datatype->super, elements.count, elements.address, 0,
                &convertor_);
        return;
    }
    // As plain bytes they can be cut anywhere, and are recognised on a GPU also from MPI_BOTTOM.
    const Bytes bytes = elements.bytes();
    prepare(ompi_mpi_local_convertor, &ompi_mpi_byte.dt.super, bytes.size(), bytes.data(), 0, &convertor_);
    is_contiguous_on_gpu_ = (convertor_.flags & kDeviceMemoryFlags) != 0;
}

std::size_t ConvertorPacker::convert(Convert* step, std::size_t offset, Bytes packed) {
    const bool is_on_gpu = (convertor_.flags & kDeviceMemoryFlags) != 0;
    // This may be the service thread, which the GPU's runtime has not seen yet.
    if (is_on_gpu) may_be_gpu_memory(convertor_.pBaseBuf);
    opal_convertor_set_position(&convertor_, &offset);
    std::size_t size = packed.size();
    iovec place{const_cast<std::byte*>(packed.data()), size};
    std::uint32_t places = 1;
    if (size != 0 && step(&convertor_, &place, &places, &size) < 0) {
        end_job(
            "Open MPI could not pack or unpack a message. Check its datatype, and for a GPU buffer the GPU "
            "runtime's errors");
    }
    if (is_on_gpu && state().transport != nullptr) state().transport->count_staged(size);
    return size;
}

std::size_t ConvertorPacker::pack(std::size_t offset, std::span<std::byte> to) {
    return convert(opal_convertor_pack, offset, to);
}

void ConvertorPacker::unpack(std::size_t offset, Bytes from) { convert(opal_convertor_unpack, offset, from); }

}  // namespace btl_rdma::pml
