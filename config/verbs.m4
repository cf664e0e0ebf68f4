# BTL_RDMA_VERBS_FEATURE(name, DESCRIPTION, BODY)
AC_DEFUN([BTL_RDMA_VERBS_FEATURE], [
    BTL_RDMA_TRY_LINK([$1], [$2], [$VERBS_CFLAGS], [$VERBS_LIBS], [@%:@include <infiniband/verbs.h>], [$3])
    BTL_RDMA_FEATURE([$1])
])

AC_DEFUN([BTL_RDMA_CHECK_VERBS], [
    PKG_CHECK_MODULES([VERBS], [libibverbs], [have_verbs="yes ($($PKG_CONFIG --modversion libibverbs))"],
        [BTL_RDMA_MISSING([libibverbs], [libibverbs-dev], [rdma-core-devel])])
    BTL_RDMA_ADD_RUN_PATHS([$VERBS_LIBS])
    BTL_RDMA_VERBS_FEATURE([roce], [RoCE support], [return IBV_LINK_LAYER_ETHERNET;])
    BTL_RDMA_VERBS_FEATURE([gid_table], [the GID table query],
        [struct ibv_gid_entry entry; return ibv_query_gid_table(0, &entry, 1, 0) < 0;])
    BTL_RDMA_VERBS_FEATURE([fork_status], [the query of fork protection],
        [return ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;])
    BTL_RDMA_VERBS_FEATURE([wr_api], [the extended work-request interface],
        [return ibv_wr_complete(ibv_qp_to_qp_ex(0));])
    BTL_RDMA_VERBS_FEATURE([dma_buf], [the registration of dma-bufs],
        [return ibv_reg_dmabuf_mr(0, 0, 0, 0, -1, 0) != 0;])
    # Only the header is needed: libmlx5 is looked for at run time.
    BTL_RDMA_TRY_LINK([mlx5dv], [the layout of mlx5 queues], [$VERBS_CFLAGS], [],
        [@%:@include <infiniband/mlx5dv.h>], [return sizeof mlx5dv_is_supported(0) == MLX5DV_OBJ_SRQ;])
    BTL_RDMA_FEATURE([mlx5dv])
    AC_SEARCH_LIBS([dlopen], [dl])
])
