.PHONY: mpi-programs
mpi-programs: all
