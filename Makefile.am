ACLOCAL_AMFLAGS = -I build-aux/m4 -I config

AM_CPPFLAGS = -I$(top_builddir) -I$(top_srcdir) $(HWLOC_CPPFLAGS) $(LIBNL_CPPFLAGS) $(VERBS_CFLAGS) $(RDMACM_CFLAGS) \
    $(UMAD_CFLAGS)
AM_CXXFLAGS = $(COMMON_CXXFLAGS) $(OPTIMIZE_CXXFLAGS) $(SANITIZER_FLAGS)
# Clang reads the product's objects only if it is told so, also when it links them into a test.
AM_LDFLAGS = $(LTO_LDFLAGS)
# Test code takes longer to optimise than to run.
TEST_CXXFLAGS = $(COMMON_CXXFLAGS) $(SANITIZER_FLAGS) -g1

# Each directory's local.mk adds to these.
bin_PROGRAMS =
noinst_PROGRAMS =
EXTRA_PROGRAMS =
noinst_HEADERS =
dist_man_MANS =
noinst_LTLIBRARIES = libbtl_rdma_core.la mca_btl_rdma.la mca_pml_rdma.la
check_PROGRAMS =
check_LTLIBRARIES =
check_DATA =
CLEANFILES = $(staged_plugin) $(staged_pml)
EXTRA_DIST = autogen.sh LICENSE config/exports.map config/ompi-headers config/opal_threads.h

distclean-local:
	rm -rf build-aux/include build-aux/ompi

# All that lies below btl_rdma/mca. It never sees Open MPI's headers.
libbtl_rdma_core_la_SOURCES =
libbtl_rdma_core_la_LIBADD = $(RDMACM_LIBS) $(UMAD_LIBS) $(VERBS_LIBS) $(LIBNL_LIBS) $(HWLOC_LIBS)

# The two components. -z nodelete keeps their code mapped for hooks and threads that outlast Open MPI's dlclose.
COMPONENT_LDFLAGS = -module -avoid-version -shared -rpath $(componentdir) $(NO_UNDEFINED_LDFLAGS) \
    -Wl,-z,nodelete -Wl,--version-script=$(srcdir)/config/exports.map
mca_btl_rdma_la_SOURCES =
mca_btl_rdma_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPAL_CPPFLAGS) $(MPI_CPPFLAGS)
mca_btl_rdma_la_LIBADD = libbtl_rdma_core.la $(OPAL_LIBS) $(MPI_LIBS)
mca_btl_rdma_la_LDFLAGS = $(COMPONENT_LDFLAGS)
EXTRA_mca_btl_rdma_la_DEPENDENCIES = config/exports.map
mca_pml_rdma_la_SOURCES =
mca_pml_rdma_la_CPPFLAGS = $(mca_btl_rdma_la_CPPFLAGS)
mca_pml_rdma_la_LIBADD = libbtl_rdma_matching.la $(PML_LIBS)
mca_pml_rdma_la_LDFLAGS = $(COMPONENT_LDFLAGS)
EXTRA_mca_pml_rdma_la_DEPENDENCIES = config/exports.map

# A directory that holds the components alone, for mca_base_component_path. The rename spares running jobs.
staged_plugin = components/mca_btl_rdma.so
staged_pml = components/mca_pml_rdma.so
stage = $(MKDIR_P) components && cp .libs/$(@F) components/.$(@F) && mv components/.$(@F) $@
all-local: plugin
plugin: $(staged_plugin) $(staged_pml)
.PHONY: plugin
$(staged_plugin): mca_btl_rdma.la
	$(AM_V_GEN)$(stage)
$(staged_pml): mca_pml_rdma.la
	$(AM_V_GEN)$(stage)

# Installed without libtool, which would add .la files.
install-exec-local: plugin
	$(MKDIR_P) "$(DESTDIR)$(componentdir)"
	$(INSTALL_PROGRAM) $(staged_plugin) $(staged_pml) "$(DESTDIR)$(componentdir)"
uninstall-local:
	rm -f "$(DESTDIR)$(componentdir)/mca_btl_rdma.so" "$(DESTDIR)$(componentdir)/mca_pml_rdma.so"
AM_DISTCHECK_CONFIGURE_FLAGS = --with-component-dir='$${libdir}/openmpi'

# Unit tests: units needs no device; sim_units runs on each profile of the simulated fabric.
if HAVE_GTEST
check_PROGRAMS += test/unit/units test/unit/sim_units
endif
test_unit_units_SOURCES =
test_unit_units_CXXFLAGS = $(TEST_CXXFLAGS) $(GTEST_CFLAGS)
test_unit_units_LDADD = test/unit/libmatching_fakes.la libbtl_rdma_matching.la libbtl_rdma_core.la $(GTEST_LIBS)
test_unit_sim_units_SOURCES =
test_unit_sim_units_CXXFLAGS = $(test_unit_units_CXXFLAGS)
test_unit_sim_units_LDADD = libbtl_rdma_core.la $(GTEST_LIBS)

include btl_rdma/base/local.mk
include btl_rdma/verbs/local.mk
include btl_rdma/fabric/local.mk
include btl_rdma/memory/local.mk
include btl_rdma/transport/local.mk
include btl_rdma/matching/local.mk
include btl_rdma/parameters/local.mk
include btl_rdma/report/local.mk
include btl_rdma/mca/local.mk
include connect/local.mk
include tools/local.mk
include tools/accept/local.mk
include tools/report/local.mk
include test/sim/local.mk
include test/accelerator/local.mk
include test/faults/local.mk
include test/fuzz/local.mk
include test/mpi/local.mk
include bench/programs/local.mk

# Builds what "make check" runs, without running it.
.PHONY: test-programs
test-programs: plugin $(bin_PROGRAMS) $(check_PROGRAMS) $(check_LTLIBRARIES) $(check_DATA)

check-local: test-programs
if HAVE_GTEST
	$(srcdir)/test/run --in .
else
	@echo 'make check needs GoogleTest: install libgtest-dev or gtest-devel, and run configure again' >&2; false
endif

# The plugin's own libopen-pal, which it needs to load at all in the other series of Open MPI.
test/own-series: $(staged_plugin)
	$(AM_V_GEN)$(MKDIR_P) $@ && cp -L $$(ldd $< | awk '/libopen-pal/ { print $$3 }') $@ && touch $@
clean-local:
	rm -rf test/own-series test/accelerator/vendors

# For clang-tidy and clangd.
compile_flags.txt: Makefile
	$(AM_V_GEN)printf '%s\n' -I$(abs_top_builddir) -I$(abs_top_srcdir) $(AM_CPPFLAGS) $(OPAL_CPPFLAGS) \
	    $(MPI_CPPFLAGS) $(PMIX_CPPFLAGS) $(GTEST_CFLAGS) -std=c++20 >$@
CLEANFILES += compile_flags.txt

EXTRA_DIST += README.md docs debian btl-rdma.spec recipes test/conformance
EXTRA_DIST += .clang-format .clang-tidy .flake8 .shellcheckrc demo test/lib test/lint test/run test/vm
EXTRA_DIST += test/include_order.py test/suites test/testbed
EXTRA_DIST += test/.clang-tidy test/mpi/open_mpi.tsan test/mpi/own_races.awk
