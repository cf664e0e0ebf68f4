# Prints ThreadSanitizer's reports, except the races in which Open MPI itself makes an access. Open MPI is not
# instrumented: its calls of memcpy and malloc are seen, but not the atomics that order them.
/^WARNING: ThreadSanitizer/ { report = ""; is_open_mpis = 0 }
{ report = report $0 "\n" }
/^  [A-Z].* of size [0-9]+ at / { seeks_accessor = 1; next }
seeks_accessor && !/\(libtsan/ {
    seeks_accessor = 0
    if (/\((libmpi|libopen-|libpmix|mca_)[^ ]*\)/ && !/\(mca_(btl|pml)_rdma/) is_open_mpis = 1
}
/^SUMMARY: / && !is_open_mpis { printf "%s", report }
