libbtl_rdma_core_la_SOURCES += \
    btl_rdma/report/fault_findings.cpp \
    btl_rdma/report/findings.cpp \
    btl_rdma/report/findings.hpp \
    btl_rdma/report/hubs.cpp \
    btl_rdma/report/hubs.hpp \
    btl_rdma/report/picture.cpp \
    btl_rdma/report/picture.hpp \
    btl_rdma/report/rail_findings.cpp \
    btl_rdma/report/record.hpp \
    btl_rdma/report/record_json.cpp \
    btl_rdma/report/record_json.hpp \
    btl_rdma/report/summary.cpp \
    btl_rdma/report/summary.hpp \
    btl_rdma/report/suspects.cpp \
    btl_rdma/report/suspects.hpp \
    btl_rdma/report/wording.cpp \
    btl_rdma/report/wording.hpp

test_unit_units_SOURCES += \
    test/unit/report/made_job.hpp \
    test/unit/report/summary_test.cpp \
    test/unit/report/suspects_test.cpp

# What a rank records and writes.
libbtl_rdma_core_la_SOURCES += \
    btl_rdma/report/fault_journal.cpp \
    btl_rdma/report/fault_journal.hpp \
    btl_rdma/report/metrics.cpp \
    btl_rdma/report/metrics.hpp \
    btl_rdma/report/record_bytes.cpp \
    btl_rdma/report/record_bytes.hpp \
    btl_rdma/report/record_text.cpp \
    btl_rdma/report/record_text.hpp \
    btl_rdma/report/recoveries.hpp
test_unit_units_SOURCES += \
    test/unit/report/fault_journal_test.cpp \
    test/unit/report/record_test.cpp \
    test/unit/report/recoveries_test.cpp
