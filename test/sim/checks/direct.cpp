#include "test/sim/checks/direct.hpp"

#include <dlfcn.h>

#include <atomic>

namespace btl_rdma::sim::checks {

void settle() { reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "btl_rdma_sim_settle"))(); }

Direct::Direct(const End& from, const End& to) : from(from), to(to) {
    mlx5dv_obj objects{};
    objects.qp = {from.qp, &qp};
    objects.cq = {from.cq, &cq};
    EXPECT_EQ(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), 0);
}

WriteWqe Direct::next_wqe() const {
    WriteWqe wqe{};
    mlx5dv_set_ctrl_seg(&wqe.control, placed, MLX5_OPCODE_RDMA_WRITE, 0, from.qp->qp_num,
                        MLX5_WQE_CTRL_CQ_UPDATE, 3, 0, 0);
    wqe.remote = {htobe64(to.address()), htobe32(to.mr->rkey), 0};
    mlx5dv_set_data_seg(&wqe.data, 8, from.mr->lkey, from.address());
    return wqe;
}

void Direct::place(const WriteWqe& wqe) { static_cast<WriteWqe*>(qp.sq.buf)[placed++ % qp.sq.wqe_cnt] = wqe; }

void Direct::announce() const { std::atomic_ref(qp.dbrec[MLX5_SND_DBR]).store(htobe32(placed)); }

void Direct::ring(const WriteWqe& wqe) const {
    uint64_t doorbell = 0;
    memcpy(&doorbell, &wqe, sizeof doorbell);
    *static_cast<volatile uint64_t*>(qp.bf.reg) = doorbell;
}

void Direct::post(const WriteWqe& wqe) {
    place(wqe);
    announce();
    ring(wqe);
}

const mlx5_cqe64& Direct::completion() {
    settle();
    const mlx5_cqe64& cqe = static_cast<const mlx5_cqe64*>(cq.buf)[taken % cq.cqe_cnt];
    EXPECT_NE(cqe.op_own >> 4, MLX5_CQE_INVALID);
    EXPECT_EQ(cqe.op_own & MLX5_CQE_OWNER_MASK, taken++ / cq.cqe_cnt % 2);
    return cqe;
}

uint8_t Direct::syndrome() {
    const mlx5_cqe64& cqe = completion();
    EXPECT_EQ(cqe.op_own >> 4, MLX5_CQE_REQ_ERR);
    return reinterpret_cast<const uint8_t*>(&cqe)[offsetof(mlx5_err_cqe, syndrome)];
}

}  // namespace btl_rdma::sim::checks
