# Built only on request, since some need valgrind's header.
EXTRA_PROGRAMS += bench/programs/cost bench/programs/crowd bench/programs/footprint bench/programs/turns
CLEANFILES += $(EXTRA_PROGRAMS)

bench_programs_cost_SOURCES = bench/programs/cost.cpp
bench_programs_cost_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
bench_programs_cost_CXXFLAGS = $(TEST_CXXFLAGS) -O2
bench_programs_cost_LDADD = $(MPI_LIBS) -ldl

bench_programs_turns_SOURCES = \
    bench/programs/measures.hpp \
    bench/programs/messages.cpp \
    bench/programs/turns.cpp \
    bench/programs/windows.cpp
bench_programs_turns_CPPFLAGS = $(bench_programs_cost_CPPFLAGS)
bench_programs_turns_CXXFLAGS = $(bench_programs_cost_CXXFLAGS)
bench_programs_turns_LDADD = $(MPI_LIBS)

bench_programs_footprint_SOURCES = bench/programs/footprint.cpp
bench_programs_footprint_CPPFLAGS = $(bench_programs_cost_CPPFLAGS)
bench_programs_footprint_CXXFLAGS = $(bench_programs_cost_CXXFLAGS)
bench_programs_footprint_LDADD = $(MPI_LIBS)

bench_programs_crowd_SOURCES = bench/programs/crowd.cpp
bench_programs_crowd_LDADD = libbtl_rdma_core.la

.PHONY: bench-programs scale-programs
scale-programs: plugin bench/programs/crowd$(EXEEXT) bench/programs/footprint$(EXEEXT)
bench-programs: plugin bench/programs/cost$(EXEEXT) bench/programs/turns$(EXEEXT)

EXTRA_DIST += bench/run bench/harness
