# Build it with: rpmbuild -tb btl-rdma-VERSION.tar.gz
# For an Open MPI without development headers, such as Red Hat's, add --define 'ompi_source /PATH/TO/TARBALL'.
# For another than the distribution's, add --define 'ompi_prefix PREFIX'.
%{!?ompi_prefix: %global ompi_prefix %{_libdir}/openmpi}
%global component_dir %(%{ompi_prefix}/bin/ompi_info --parsable --path pkglibdir | cut -d: -f3)

Name:           btl-rdma
Version:        0.1.0
Release:        1%{?dist}
Summary:        Open MPI transport for InfiniBand, RoCE and iWARP
License:        BSD-3-Clause
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  bzip2 gcc-c++ make perl pkgconf-pkg-config
BuildRequires:  hwloc-devel json-devel libnl3-devel openmpi-devel pmix-devel rdma-core-devel
Requires:       python3 >= 3.9

%description
A plugin for Open MPI that carries messages and one-sided operations straight
over libibverbs. It needs no tuning, uses every rail and rides out link faults.
It has two components: a BTL, and a PML that is faster over it than ob1.

The package also has four tools. btl-rdma-info checks a host, btl-rdma-check
tests the links between hosts, btl-rdma-accept runs an acceptance test of a
cluster, and btl-rdma-report sums up a job.

%prep
%autosetup

%build
%configure --with-ompi=%{ompi_prefix} %{?ompi_source:--with-ompi-source=%{ompi_source}} \
    --with-component-dir=%{component_dir} --docdir=%{_docdir}/%{name}
%make_build

%install
%make_install

%files
%license LICENSE
%doc README.md docs
%{_docdir}/%{name}/openmpi-mca-params.conf.example
%{component_dir}/mca_btl_rdma.so
%{component_dir}/mca_pml_rdma.so
%{_bindir}/btl-rdma-*
%{_libexecdir}/btl-rdma/
%{_datadir}/btl-rdma/
%{_datadir}/modulefiles/btl-rdma/
%{_mandir}/man1/btl-rdma-*.1*
