if HAVE_JSON
bin_PROGRAMS += tools/btl-rdma-report
dist_man_MANS += tools/report/btl-rdma-report.1
endif
tools_btl_rdma_report_SOURCES = \
    tools/report/files.cpp \
    tools/report/files.hpp \
    tools/report/job.cpp \
    tools/report/job.hpp \
    tools/report/json_output.cpp \
    tools/report/main.cpp \
    tools/report/output.hpp \
    tools/report/page.cpp \
    tools/report/page_faults.cpp \
    tools/report/record_reader.cpp \
    tools/report/record_reader.hpp \
    tools/report/runs.cpp \
    tools/report/runs.hpp
tools_btl_rdma_report_CPPFLAGS = $(AM_CPPFLAGS) $(JSON_CPPFLAGS)
tools_btl_rdma_report_LDADD = tools/libcommon.la libbtl_rdma_core.la
