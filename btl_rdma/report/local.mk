libbtl_rdma_core_la_SOURCES += \
    btl_rdma/report/fault_journal.cpp \
    btl_rdma/report/fault_journal.hpp \
    btl_rdma/report/metrics.cpp \
    btl_rdma/report/metrics.hpp \
    btl_rdma/report/record.hpp \
    btl_rdma/report/record_bytes.cpp \
    btl_rdma/report/record_bytes.hpp \
    btl_rdma/report/record_json.cpp \
    btl_rdma/report/record_json.hpp \
    btl_rdma/report/record_text.cpp \
    btl_rdma/report/record_text.hpp
test_unit_units_SOURCES += test/unit/fault_journal_test.cpp test/unit/record_test.cpp
