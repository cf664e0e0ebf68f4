check_LTLIBRARIES += test/accelerator/libcuda.la test/accelerator/component.la
test_accelerator_libcuda_la_SOURCES = \
    test/accelerator/cuda.cpp \
    test/accelerator/cuda.hpp \
    test/accelerator/gpus.cpp \
    test/accelerator/gpus.hpp \
    test/accelerator/other_vendors.cpp \
    test/accelerator/standin.hpp
test_accelerator_libcuda_la_CXXFLAGS = $(TEST_CXXFLAGS)
test_accelerator_libcuda_la_LDFLAGS = -shared -version-number 1 -rpath /nowhere -Wl,-z,nodelete

test_accelerator_component_la_SOURCES = test/accelerator/component.cpp
test_accelerator_component_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPAL_CPPFLAGS)
test_accelerator_component_la_CXXFLAGS = $(TEST_CXXFLAGS)
test_accelerator_component_la_LIBADD = test/accelerator/libcuda.la $(OPAL_LIBS)
test_accelerator_component_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere

# Each of the two goes by three vendors' names.
check_DATA += test/accelerator/vendors
test/accelerator/vendors: test/accelerator/component.la
	$(AM_V_GEN)$(MKDIR_P) $@/lib $@/components && \
	for name in libcuda libhsa-runtime64 libze_loader; do ln -sf ../../.libs/libcuda.so.1 $@/lib/$$name.so.1; done && \
	for name in cuda rocm ze; do ln -sf ../../.libs/component.so $@/components/mca_accelerator_$$name.so; done && \
	touch $@
