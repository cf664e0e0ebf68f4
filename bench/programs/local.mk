# Built only on request, since some need valgrind's header.
EXTRA_PROGRAMS += bench/programs/cost bench/programs/crowd bench/programs/footprint bench/programs/turns
CLEANFILES += $(EXTRA_PROGRAMS)

bench_programs_cost_SOURCES = \
    bench/programs/cost.cpp \
    bench/programs/grid/backlog.cpp \
    bench/programs/grid/backlog.hpp \
    bench/programs/grid/cell.cpp \
    bench/programs/grid/cell.hpp \
    bench/programs/grid/cue_line.cpp \
    bench/programs/grid/cue_line.hpp \
    bench/programs/grid/device.cpp \
    bench/programs/grid/device.hpp \
    bench/programs/grid/greeting.cpp \
    bench/programs/grid/greeting.hpp \
    bench/programs/grid/leader.cpp \
    bench/programs/grid/leader.hpp \
    bench/programs/grid/meter.hpp \
    bench/programs/grid/neighbour.cpp \
    bench/programs/grid/neighbour.hpp \
    bench/programs/grid/open_mpi.hpp \
    bench/programs/grid/rendezvous.cpp \
    bench/programs/grid/rendezvous.hpp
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
