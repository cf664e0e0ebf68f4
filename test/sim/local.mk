# The simulated fabric is loaded into every program of a run, so it is never built with a sanitizer.
SIM_CXXFLAGS = $(COMMON_CXXFLAGS) -O1 -g1

check_LTLIBRARIES += test/sim/libsim_core.la test/sim/libsim_host.la test/sim/libsim.la test/sim/libsim_connectx.la
test_sim_libsim_core_la_CXXFLAGS = $(SIM_CXXFLAGS)
test_sim_libsim_core_la_SOURCES = \
    test/sim/adapter/completion_queue.cpp \
    test/sim/adapter/engine.hpp \
    test/sim/adapter/engine.cpp \
    test/sim/adapter/queues.hpp \
    test/sim/adapter/receive_queue.cpp \
    test/sim/adapter/rings.hpp \
    test/sim/adapter/rings.cpp \
    test/sim/adapter/send_queue.cpp \
    test/sim/adapter/wqe.hpp \
    test/sim/adapter/wqe.cpp \
    test/sim/core/arena.hpp \
    test/sim/core/attributes.hpp \
    test/sim/core/attributes.cpp \
    test/sim/core/calls.hpp \
    test/sim/core/calls.cpp \
    test/sim/core/changes.hpp \
    test/sim/core/changes.cpp \
    test/sim/core/connections.hpp \
    test/sim/core/connections.cpp \
    test/sim/core/counts.hpp \
    test/sim/core/creation.hpp \
    test/sim/core/creation.cpp \
    test/sim/core/dma.hpp \
    test/sim/core/dma.cpp \
    test/sim/core/fabric.hpp \
    test/sim/core/fabric.cpp \
    test/sim/core/gpu_memory.hpp \
    test/sim/core/gpu_memory.cpp \
    test/sim/core/links.hpp \
    test/sim/core/links.cpp \
    test/sim/core/mailbox.hpp \
    test/sim/core/mailbox.cpp \
    test/sim/core/objects.hpp \
    test/sim/core/options.hpp \
    test/sim/core/pinning.hpp \
    test/sim/core/pinning.cpp \
    test/sim/core/profiles.hpp \
    test/sim/core/profiles.cpp \
    test/sim/core/queues.hpp \
    test/sim/core/queues.cpp \
    test/sim/core/rules.hpp \
    test/sim/core/rules.cpp \
    test/sim/core/topology.hpp \
    test/sim/core/topology.cpp \
    test/sim/core/transitions.hpp \
    test/sim/core/transitions.cpp \
    test/sim/core/wire.hpp \
    test/sim/core/wire.cpp

# What both preloaded libraries have.
test_sim_libsim_host_la_CXXFLAGS = $(SIM_CXXFLAGS)
test_sim_libsim_host_la_SOURCES = \
    test/sim/cm/addresses.cpp \
    test/sim/cm/handshake.cpp \
    test/sim/cm/identifier.hpp \
    test/sim/cm/identifier.cpp \
    test/sim/host/counts.cpp \
    test/sim/host/fork.cpp \
    test/sim/host/host.hpp \
    test/sim/host/interfaces.cpp \
    test/sim/host/limits.cpp \
    test/sim/host/routes.cpp \
    test/sim/host/sockets.cpp \
    test/sim/host/sysfs.cpp \
    test/sim/umad/administrator.hpp \
    test/sim/umad/administrator.cpp \
    test/sim/umad/port.cpp

SIM_PRELOAD_LIBS = test/sim/libsim_host.la test/sim/libsim_core.la $(LIBNL_LIBS) -ldl
SIM_PRELOAD_FLAGS = -module -avoid-version -shared -rpath /nowhere -Wl,-z,defs \
    -Wl,--version-script=$(srcdir)/test/sim/exports.map

test_sim_libsim_connectx_la_CXXFLAGS = $(SIM_CXXFLAGS)
test_sim_libsim_connectx_la_LIBADD = $(SIM_PRELOAD_LIBS) $(VERBS_LIBS)
test_sim_libsim_connectx_la_LDFLAGS = $(SIM_PRELOAD_FLAGS)
test_sim_libsim_connectx_la_SOURCES = \
    test/sim/kernel/command.hpp \
    test/sim/kernel/command.cpp \
    test/sim/kernel/device_commands.cpp \
    test/sim/kernel/doorbells.hpp \
    test/sim/kernel/doorbells.cpp \
    test/sim/kernel/files.hpp \
    test/sim/kernel/files.cpp \
    test/sim/kernel/methods.cpp \
    test/sim/kernel/next.hpp \
    test/sim/kernel/qp_commands.cpp \
    test/sim/kernel/queue_commands.cpp \
    test/sim/kernel/stores.hpp \
    test/sim/kernel/stores.cpp \
    test/sim/kernel/traps.hpp \
    test/sim/kernel/traps.cpp

test_sim_libsim_la_CXXFLAGS = $(SIM_CXXFLAGS)
test_sim_libsim_la_LIBADD = $(SIM_PRELOAD_LIBS)
test_sim_libsim_la_LDFLAGS = $(SIM_PRELOAD_FLAGS)
test_sim_libsim_la_SOURCES = \
    test/sim/verbs/completion.cpp \
    test/sim/verbs/device.cpp \
    test/sim/verbs/extended.cpp \
    test/sim/verbs/handles.hpp \
    test/sim/verbs/memory.cpp \
    test/sim/verbs/post.cpp \
    test/sim/verbs/queue_pair.cpp

check_PROGRAMS += test/sim/supervise
test_sim_supervise_CXXFLAGS = $(SIM_CXXFLAGS)
test_sim_supervise_LDADD = test/sim/libsim_core.la
test_sim_supervise_SOURCES = \
    test/sim/supervisor/adjustments.hpp \
    test/sim/supervisor/adjustments.cpp \
    test/sim/supervisor/command_line.cpp \
    test/sim/supervisor/commands.cpp \
    test/sim/supervisor/loop.cpp \
    test/sim/supervisor/main.cpp \
    test/sim/supervisor/reports.cpp \
    test/sim/supervisor/supervisor.hpp \
    test/sim/supervisor/sysfs.cpp \
    test/sim/supervisor/words.hpp

if HAVE_GTEST
check_PROGRAMS += test/sim/check test/sim/check_connectx
endif
test_sim_check_CXXFLAGS = $(COMMON_CXXFLAGS) $(GTEST_CFLAGS)
test_sim_check_LDADD = $(GTEST_LIBS) $(RDMACM_LIBS) $(UMAD_LIBS) $(VERBS_LIBS) $(LIBNL_LIBS) -ldl
test_sim_check_SOURCES = \
    test/sim/checks/behaviour_test.cpp \
    test/sim/checks/changes_test.cpp \
    test/sim/checks/faults_test.cpp \
    test/sim/checks/hosts_test.cpp \
    test/sim/checks/links_test.cpp \
    test/sim/checks/rig.hpp \
    test/sim/checks/rig.cpp \
    test/sim/checks/rules_test.cpp \
    test/sim/checks/vendors_test.cpp

test_sim_check_connectx_CXXFLAGS = $(test_sim_check_CXXFLAGS)
test_sim_check_connectx_LDADD = $(test_sim_check_LDADD) -lmlx5
test_sim_check_connectx_SOURCES = \
    test/sim/checks/bus_test.cpp \
    test/sim/checks/connectx_rules_test.cpp \
    test/sim/checks/connectx_test.cpp \
    test/sim/checks/direct.hpp \
    test/sim/checks/direct.cpp \
    test/sim/checks/rig.hpp \
    test/sim/checks/rig.cpp

EXTRA_DIST += \
    test/sim/bin/change-port \
    test/sim/bin/fabric-counts \
    test/sim/bin/during \
    test/sim/bin/remote \
    test/sim/bin/remove-device \
    test/sim/bin/switch-port \
    test/sim/exports.map \
    test/sim/run

.PHONY: simulator
simulator: test/sim/libsim.la test/sim/libsim_connectx.la test/sim/supervise$(EXEEXT)
