# test/fuzz/run compiles these itself, with clang.
EXTRA_DIST += \
    test/fuzz/modex_fuzz.cpp \
    test/fuzz/handshake_fuzz.cpp \
    test/fuzz/expectation_fuzz.cpp \
    test/fuzz/frag_fuzz.cpp \
    test/fuzz/report_file_fuzz.cpp \
    test/fuzz/matching_fuzz.cpp \
    test/fuzz/parameter_fuzz.cpp \
    test/fuzz/path_record_fuzz.cpp \
    test/fuzz/record_bytes_fuzz.cpp \
    test/fuzz/run \
    test/fuzz/seeds.txt
