repo:
  namespace: btl_rdma
  api: v2.0
