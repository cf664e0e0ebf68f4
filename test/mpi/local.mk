check_PROGRAMS += test/mpi/cases
test_mpi_cases_SOURCES = \
    test/mpi/harness.hpp \
    test/mpi/main.cpp \
    test/mpi/counters.cpp \
    test/mpi/pair.hpp \
    test/mpi/parcel.hpp \
    test/mpi/parcel.cpp \
    test/mpi/payload.cpp \
    test/mpi/published_modex.cpp \
    test/mpi/queue_pairs.hpp \
    tools/accept/workload/queue_pairs.cpp \
    test/mpi/cache_cases.cpp \
    test/mpi/connection_cases.cpp \
    test/mpi/crowd_cases.cpp \
    test/mpi/data_cases.cpp \
    test/mpi/datatype_cases.cpp \
    test/mpi/demo_case.cpp \
    test/mpi/ending_cases.cpp \
    test/mpi/fabric_counts.hpp \
    test/mpi/footprint_cases.cpp \
    test/mpi/gpu_buffer.hpp \
    test/mpi/gpu_cases.cpp \
    test/mpi/gpu_path_cases.cpp \
    test/mpi/interruption_cases.cpp \
    test/mpi/matching_cases.cpp \
    test/mpi/overlap_cases.cpp \
    test/mpi/probe_cases.cpp \
    test/mpi/request_cases.cpp \
    test/mpi/send_mode_cases.cpp \
    test/mpi/shape_cases.cpp \
    test/mpi/unexpected_cases.cpp \
    test/mpi/mapping_cases.cpp \
    test/mpi/memory_cases.cpp \
    test/mpi/profiler_cases.cpp \
    test/mpi/progress_cases.cpp \
    test/mpi/holdings.hpp \
    test/mpi/sleeper_cases.cpp \
    test/mpi/spawn_cases.cpp \
    test/mpi/starved_cases.cpp \
    test/mpi/system_log.cpp \
    test/mpi/thread_cases.cpp \
    test/mpi/window.hpp \
    test/mpi/window_atomic_cases.cpp \
    test/mpi/window_cases.cpp \
    test/mpi/window_exercise.hpp \
    test/mpi/window_exercise.cpp \
    test/mpi/window_memory_cases.cpp \
    test/mpi/recovery_cases.cpp \
    test/mpi/ring_cases.cpp \
    test/mpi/signal_cases.cpp \
    test/mpi/script_cases.cpp
test_mpi_cases_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
# Optimised, since emulated processors fill and check its payloads.
test_mpi_cases_CXXFLAGS = $(TEST_CXXFLAGS) -O2
# The program stands between the plugin and libibverbs, so it exports its ibv_* functions and loads the library.
test_mpi_cases_LDFLAGS = -export-dynamic -Wl,--no-as-needed
test_mpi_cases_LDADD = $(MPI_LIBS) $(VERBS_LIBS) -ldl

harness_sources = test/mpi/harness.hpp test/mpi/main.cpp test/mpi/counters.cpp test/mpi/payload.cpp

check_PROGRAMS += test/soak/soak
test_soak_soak_SOURCES = \
    $(harness_sources) \
    tools/accept/workload/queue_pairs.cpp \
    test/soak/messages.hpp \
    test/soak/messages.cpp \
    test/soak/one_sided.hpp \
    test/soak/one_sided.cpp \
    test/soak/plan.hpp \
    test/soak/quarters.hpp \
    test/soak/quarters.cpp \
    test/soak/soak.cpp \
    test/soak/watchdog.hpp
test_soak_soak_CPPFLAGS = $(test_mpi_cases_CPPFLAGS)
test_soak_soak_CXXFLAGS = $(test_mpi_cases_CXXFLAGS)
test_soak_soak_LDFLAGS = $(test_mpi_cases_LDFLAGS)
test_soak_soak_LDADD = $(test_mpi_cases_LDADD)

# A program of its own, since it replaces malloc.
check_PROGRAMS += test/mpi/allocations
test_mpi_allocations_SOURCES = \
    $(harness_sources) \
    test/mpi/allocation_cases.cpp \
    test/mpi/plugin_calls.hpp \
    test/mpi/plugin_calls.cpp
test_mpi_allocations_CPPFLAGS = $(test_mpi_cases_CPPFLAGS)
test_mpi_allocations_CXXFLAGS = $(test_mpi_cases_CXXFLAGS)
test_mpi_allocations_LDFLAGS = -export-dynamic
test_mpi_allocations_LDADD = $(MPI_LIBS) -ldl

check_PROGRAMS += test/mpi/sessions
test_mpi_sessions_SOURCES = test/mpi/holdings.hpp test/mpi/sessions.cpp
test_mpi_sessions_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
test_mpi_sessions_CXXFLAGS = $(TEST_CXXFLAGS)
test_mpi_sessions_LDADD = $(MPI_LIBS)

check_PROGRAMS += test/mpi/survivors
test_mpi_survivors_SOURCES = test/mpi/survivors.cpp
test_mpi_survivors_CPPFLAGS = $(test_mpi_sessions_CPPFLAGS)
test_mpi_survivors_CXXFLAGS = $(TEST_CXXFLAGS)
test_mpi_survivors_LDADD = $(MPI_LIBS)

check_PROGRAMS += test/mpi/app
test_mpi_app_SOURCES = test/mpi/app.cpp
test_mpi_app_CPPFLAGS = $(test_mpi_sessions_CPPFLAGS)
test_mpi_app_CXXFLAGS = $(TEST_CXXFLAGS)
test_mpi_app_LDADD = $(MPI_LIBS)

check_PROGRAMS += test/mpi/control_variables
test_mpi_control_variables_SOURCES = test/mpi/control_variables.cpp
test_mpi_control_variables_CPPFLAGS = $(test_mpi_sessions_CPPFLAGS)
test_mpi_control_variables_CXXFLAGS = $(TEST_CXXFLAGS)
test_mpi_control_variables_LDADD = $(MPI_LIBS)

.PHONY: mpi-programs
mpi-programs: plugin test/mpi/cases$(EXEEXT)
