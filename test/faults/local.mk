check_PROGRAMS += test/faults/schedule
test_faults_schedule_SOURCES = \
    test/faults/board.hpp \
    test/faults/schedule.cpp \
    test/faults/traffic.hpp \
    test/faults/traffic.cpp
# Optimised, since thousands of schedules fill and check its payloads.
test_faults_schedule_CXXFLAGS = $(TEST_CXXFLAGS) -O1
test_faults_schedule_LDADD = libbtl_rdma_core.la

EXTRA_DIST += test/faults/run
