# hwloc, for the distance between a process and a device.
AC_DEFUN([BTL_RDMA_CHECK_HWLOC],
    [BTL_RDMA_OPTIONAL_LIBRARY([hwloc], [HWLOC], [hwloc], [libhwloc-dev], [hwloc-devel])])
