pkglibexec_PROGRAMS = tools/btl-rdma-workload
tools_btl_rdma_workload_SOURCES = \
    tools/accept/workload/counters.cpp \
    tools/accept/workload/counters.hpp \
    tools/accept/workload/job.cpp \
    tools/accept/workload/job.hpp \
    tools/accept/workload/main.cpp \
    tools/accept/workload/messages.cpp \
    tools/accept/workload/next_definition.hpp \
    tools/accept/workload/pattern.hpp \
    tools/accept/workload/queue_pairs.cpp \
    tools/accept/workload/queue_pairs.hpp \
    tools/accept/workload/recovery.cpp \
    tools/accept/workload/speed.cpp \
    tools/accept/workload/tool_interface.hpp \
    tools/accept/workload/windows.cpp
tools_btl_rdma_workload_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
# The program stands between the plugin and libibverbs, so it exports its ibv_* functions and loads the library.
tools_btl_rdma_workload_CXXFLAGS = $(TEST_CXXFLAGS) -O2
tools_btl_rdma_workload_LDFLAGS = -export-dynamic -Wl,--no-as-needed
tools_btl_rdma_workload_LDADD = $(MPI_LIBS) $(VERBS_LIBS) -ldl

acceptdir = $(pkgdatadir)/btl_rdma_accept
dist_accept_DATA = \
    tools/accept/btl_rdma_accept/__init__.py \
    tools/accept/btl_rdma_accept/anonymous.py \
    tools/accept/btl_rdma_accept/health.py \
    tools/accept/btl_rdma_accept/hosts.py \
    tools/accept/btl_rdma_accept/installation.py \
    tools/accept/btl_rdma_accept/launcher.py \
    tools/accept/btl_rdma_accept/main.py \
    tools/accept/btl_rdma_accept/options.py \
    tools/accept/btl_rdma_accept/report.py \
    tools/accept/btl_rdma_accept/results.py \
    tools/accept/btl_rdma_accept/workload.py
dist_man_MANS += tools/accept/btl-rdma-accept.1

# $(call write_accept,FILE,TOOLS,WORKLOAD,MODULES,COMPONENTS) writes the command, with the directories of its parts.
accept_template = $(srcdir)/tools/accept/btl-rdma-accept.in
write_accept = sed -e 's|@''tools@|$(2)|' -e 's|@''workload@|$(3)|' -e 's|@''modules@|$(4)|' \
    -e 's|@''components@|$(5)|' -e 's|@''ompi_bindir@|$(ompi_bindir)|' -e 's|@''ompi_pkglibdir@|$(ompi_pkglibdir)|' \
    -e 's|@''version@|$(PACKAGE_VERSION)|' -e 's|@''series@|$(OMPI_SERIES)|' \
    $(accept_template) >"$(1)" && chmod 755 "$(1)"
EXTRA_DIST += tools/accept/btl-rdma-accept.in

# This one runs from the build tree.
noinst_SCRIPTS = tools/btl-rdma-accept
CLEANFILES += tools/btl-rdma-accept
tools/btl-rdma-accept: $(accept_template) Makefile
	$(AM_V_GEN)$(MKDIR_P) tools && \
	    $(call write_accept,$@,$(abs_builddir)/tools,$(abs_builddir)/tools,$(abs_srcdir)/tools/accept,$(abs_builddir)/components)
tool-programs test-programs: tools/btl-rdma-accept $(pkglibexec_PROGRAMS)

# The installed one is written only now, since "make install prefix=DIR" may change the directories.
install-exec-hook:
	$(MKDIR_P) "$(DESTDIR)$(bindir)"
	$(call write_accept,$(DESTDIR)$(bindir)/btl-rdma-accept,$(bindir),$(pkglibexecdir),$(pkgdatadir),$(componentdir))
uninstall-local: uninstall-accept
.PHONY: uninstall-accept
uninstall-accept:
	rm -f "$(DESTDIR)$(bindir)/btl-rdma-accept"
