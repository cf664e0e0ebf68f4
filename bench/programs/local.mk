# Built only on request, since cost needs valgrind's header.
EXTRA_PROGRAMS += bench/programs/cost bench/programs/turns
CLEANFILES += bench/programs/cost bench/programs/turns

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

.PHONY: bench-programs
bench-programs: plugin bench/programs/cost$(EXEEXT) bench/programs/turns$(EXEEXT)

EXTRA_DIST += bench/run bench/harness
