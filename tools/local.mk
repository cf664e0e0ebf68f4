noinst_LTLIBRARIES += tools/libcommon.la
tools_libcommon_la_SOURCES = \
    tools/common/command_line.cpp \
    tools/common/command_line.hpp \
    tools/common/quiet_log.hpp \
    tools/common/site.cpp \
    tools/common/site.hpp
include tools/common/page/local.mk

bin_PROGRAMS += tools/btl-rdma-info
dist_man_MANS += tools/info/btl-rdma-info.1
tools_btl_rdma_info_SOURCES = \
    tools/info/findings.cpp \
    tools/info/findings.hpp \
    tools/info/gpus.cpp \
    tools/info/gpus.hpp \
    tools/info/main.cpp \
    tools/info/pml_choice.cpp \
    tools/info/pml_choice.hpp \
    tools/info/port_advice.cpp \
    tools/info/port_advice.hpp \
    tools/info/survey.cpp \
    tools/info/survey.hpp
tools_btl_rdma_info_LDADD = tools/libhealth.la tools/libcommon.la libbtl_rdma_core.la
test_unit_units_SOURCES += test/unit/port_advice_test.cpp tools/info/port_advice.cpp

include tools/health/local.mk

if HAVE_PMIX
bin_PROGRAMS += tools/btl-rdma-check
dist_man_MANS += tools/check/btl-rdma-check.1
endif
tools_btl_rdma_check_SOURCES = \
    tools/check/check_qp.cpp \
    tools/check/check_qp.hpp \
    tools/check/flow.cpp \
    tools/check/flow.hpp \
    tools/check/launch.cpp \
    tools/check/launch.hpp \
    tools/check/link_meter.cpp \
    tools/check/link_meter.hpp \
    tools/check/links.cpp \
    tools/check/links.hpp \
    tools/check/local_node.cpp \
    tools/check/local_node.hpp \
    tools/check/main.cpp \
    tools/check/parcel.cpp \
    tools/check/parcel.hpp \
    tools/check/pattern.hpp \
    tools/check/port_watch.cpp \
    tools/check/port_watch.hpp \
    tools/check/progress.hpp \
    tools/check/stress.cpp \
    tools/check/stress.hpp
tools_btl_rdma_check_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CPPFLAGS)
tools_btl_rdma_check_LDADD = tools/libhealth.la tools/libcommon.la libbtl_rdma_core.la $(PMIX_LIBS)

EXTRA_DIST += tools/modulefile.in tools/unhide-plugins
if UNHIDE_PLUGINS
pkglibexec_SCRIPTS = tools/unhide-plugins
unhide_plugins = test -n "$(DESTDIR)" || $(SHELL) $(srcdir)/tools/unhide-plugins
else
unhide_plugins = :
endif

# The module file's name tells the builds for several Open MPIs apart. It is written only now, since
# "make install prefix=DIR" may change the directories.
module_file = $(DESTDIR)$(moduledir)/btl-rdma/$(PACKAGE_VERSION)-openmpi-$(ompi_version)
install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(moduledir)/btl-rdma"
	sed -e 's|@''version@|$(ompi_version)|' -e 's|@''bindir@|$(bindir)|' -e 's|@''mandir@|$(mandir)|' \
	    -e 's|@''componentdir@|$(componentdir)|' -e 's|@''ompi_bindir@|$(ompi_bindir)|' \
	    $(srcdir)/tools/modulefile.in >"$(module_file)"
	chmod 644 "$(module_file)"
	$(unhide_plugins)
uninstall-hook:
	rm -f "$(module_file)"
	$(unhide_plugins) --undo

.PHONY: tool-programs
tool-programs: plugin $(bin_PROGRAMS)

dist_doc_DATA = tools/openmpi-mca-params.conf.example
