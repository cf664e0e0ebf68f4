# The parts of btl-rdma-info and btl-rdma-check that need no device, and so have unit tests.
noinst_LTLIBRARIES += tools/libhealth.la
tools_libhealth_la_SOURCES = \
    tools/check/blame.cpp \
    tools/check/blame.hpp \
    tools/check/faults.hpp \
    tools/check/grades.cpp \
    tools/check/grades.hpp \
    tools/check/json_report.cpp \
    tools/check/judgement.cpp \
    tools/check/judgement.hpp \
    tools/check/link_faults.cpp \
    tools/check/missing_rails.cpp \
    tools/check/observations.hpp \
    tools/check/page_report.cpp \
    tools/check/port_faults.cpp \
    tools/check/reports.hpp \
    tools/check/rounds.cpp \
    tools/check/rounds.hpp \
    tools/check/text_report.cpp \
    tools/health/error_counters.cpp \
    tools/health/error_counters.hpp \
    tools/health/words.cpp \
    tools/health/words.hpp \
    tools/info/expectations.cpp \
    tools/info/expectations.hpp \
    tools/info/pcie_findings.cpp \
    tools/info/pcie_findings.hpp \
    tools/info/pcie_link.cpp \
    tools/info/pcie_link.hpp \
    tools/info/shortfalls.cpp \
    tools/info/shortfalls.hpp

test_unit_units_SOURCES += test/unit/expectations_test.cpp test/unit/judgement_test.cpp
test_unit_units_LDADD += tools/libhealth.la libbtl_rdma_core.la

check_PROGRAMS += test/unit/check_sample
test_unit_check_sample_SOURCES = test/unit/check_sample.cpp test/unit/made_up_cluster.hpp
test_unit_check_sample_CXXFLAGS = $(TEST_CXXFLAGS)
test_unit_check_sample_LDADD = tools/libhealth.la tools/libcommon.la libbtl_rdma_core.la
