# libibumad, for path records from the subnet administrator.
AC_DEFUN([BTL_RDMA_CHECK_UMAD],
    [BTL_RDMA_OPTIONAL_LIBRARY([umad], [UMAD], [libibumad], [libibumad-dev], [rdma-core-devel])])
