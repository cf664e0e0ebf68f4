#include "btl_rdma/mca/pml/datatypes.hpp"

namespace btl_rdma::pml {

bool Elements::are_contiguous_on_host() const {
    const std::uint16_t flags = datatype->super.flags;
    if (bytes().empty()) return true;
    if ((flags & OPAL_DATATYPE_FLAG_NO_GAPS) == 0 &&
        (count != 1 || (flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) == 0))
        return false;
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
    prepare(ompi_mpi_local_convertor, &elements.datatype->super, elements.count, elements.address, 0,
            &convertor_);
}

std::size_t ConvertorPacker::convert(Convert* step, Bytes packed) {
    // This may be the service thread, which the GPU's runtime has not seen yet.
    if ((convertor_.flags & kDeviceMemoryFlags) != 0) may_be_gpu_memory(convertor_.pBaseBuf);
    std::size_t size = packed.size();
    iovec place{const_cast<std::byte*>(packed.data()), size};
    std::uint32_t places = 1;
    if (size != 0 && step(&convertor_, &place, &places, &size) < 0) {
        end_job(
            "Open MPI could not pack or unpack a message. Check its datatype, and for a GPU buffer the GPU "
            "runtime's errors");
    }
    return size;
}

std::size_t ConvertorPacker::pack(std::span<std::byte> to) { return convert(opal_convertor_pack, to); }

void ConvertorPacker::unpack(std::size_t offset, Bytes from) {
    opal_convertor_set_position(&convertor_, &offset);
    convert(opal_convertor_unpack, from);
}

}  // namespace btl_rdma::pml
