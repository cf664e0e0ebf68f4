# librdmacm, and what only it can connect: iWARP, and InfiniBand by AF_IB address.
AC_DEFUN([BTL_RDMA_CHECK_RDMACM], [
    BTL_RDMA_OPTIONAL_LIBRARY([rdmacm], [RDMACM], [librdmacm], [librdmacm-dev], [rdma-core-devel])
    AS_CASE([$have_rdmacm], [yes*], [
        BTL_RDMA_TRY_LINK([iwarp], [iWARP support], [$RDMACM_CFLAGS], [$RDMACM_LIBS],
            [@%:@include <rdma/rdma_cma.h>], [return !rdma_create_event_channel() + IBV_TRANSPORT_IWARP;])
        BTL_RDMA_TRY_LINK([af_ib], [AF_IB], [$RDMACM_CFLAGS], [$RDMACM_LIBS],
            [@%:@include <infiniband/ib.h>
             @%:@include <rdma/rdma_cma.h>],
            [struct sockaddr_ib address = {AF_IB}; return rdma_establish(0) + address.sib_family + RDMA_PS_IB;])],
        [have_iwarp="no (needs librdmacm)" have_af_ib="no (needs librdmacm)"])
    BTL_RDMA_FEATURE([iwarp])
    BTL_RDMA_FEATURE([af_ib])
])
