# The kernel's events for unmapped and moved memory, which keep the registration cache true.
AC_DEFUN([BTL_RDMA_CHECK_USERFAULTFD], [
    BTL_RDMA_TRY_LINK([userfaultfd], [userfaultfd events], [], [],
        [@%:@include <linux/userfaultfd.h>
         @%:@include <sys/syscall.h>],
        [return SYS_userfaultfd + UFFD_FEATURE_EVENT_REMAP + UFFD_FEATURE_EVENT_UNMAP + UFFD_FEATURE_EVENT_REMOVE;])
    BTL_RDMA_FEATURE([userfaultfd])
])
