#include "btl_rdma/mca/pml/layout.hpp"

#include <string_view>

#include "btl_rdma/mca/compat/open_mpi_pml.hpp"

extern "C" {
#include "ompi/runtime/params.h"
}

namespace btl_rdma::pml {
namespace {

Difference difference_in_fields() {
    ompi_request_t request{};
    OBJ_CONSTRUCT(&request, ompi_request_t);
    const bool is_as_built = request.req_f_to_c_index == MPI_UNDEFINED;
    OBJ_DESTRUCT(&request);
    if (!is_as_built) return "the job's ompi_request_t has its fields in other places";
    if (std::string_view(ompi_mpi_byte.dt.name) != "MPI_BYTE")
        return "the job's ompi_datatype_t has its fields in other places";
    if (ompi_use_sparse_group_storage && OMPI_GROUP_SPARSE == 0)
        return "the job's stores sparse groups, and that one could not";
    return std::nullopt;
}

}  // namespace

// ompi_proc_t is left out. It ends with a slot for each kind of transport that Open MPI was built with, and
// the PML reads only the first.
static_assert(OMPI_PROC_ENDPOINT_TAG_BML == 0);

Difference difference_in_mpi_layer() {
    const Difference in_sizes = first_difference({
        BTL_RDMA_CLASS_SIZE(ompi_communicator_t),
        BTL_RDMA_CLASS_SIZE(ompi_group_t),
        BTL_RDMA_CLASS_SIZE(ompi_datatype_t),
        BTL_RDMA_CLASS_SIZE(ompi_request_t),
        BTL_RDMA_CLASS_SIZE(ompi_message_t),
        BTL_RDMA_CLASS_SIZE(mca_pml_base_request_t),
        BTL_RDMA_CLASS_SIZE(mca_bml_base_endpoint_t),
        BTL_RDMA_VARIABLE_SIZE(mca_pml),
        BTL_RDMA_VARIABLE_SIZE(mca_bml),
        BTL_RDMA_VARIABLE_SIZE(ompi_request_functions),
    });
    return in_sizes ? in_sizes : difference_in_fields();
}

}  // namespace btl_rdma::pml
