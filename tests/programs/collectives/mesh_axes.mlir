// Groups given by the axes of a mesh, minor axis first, and by a part of one.
module attributes {mhlo.num_replicas = 8 : i32} {
  func.func @main() {
    %id = stablehlo.replica_id : tensor<ui32>
    %own = stablehlo.reshape %id : (tensor<ui32>) -> tensor<1xui32>
    %all = "stablehlo.all_gather"(%own) {
      all_gather_dim = 0,
      replica_groups = #stablehlo.replica_group_mesh_axes<
        mesh = #stablehlo.mesh<axes = [#stablehlo.mesh_axis<name = "x", size = 2>, <name = "y", size = 4>]>,
        axes = [#stablehlo.axis_ref<name = "y">, #stablehlo.axis_ref<name = "x">]>
    } : (tensor<1xui32>) -> tensor<8xui32>
    check.expect_eq_const %all, dense<[0, 4, 1, 5, 2, 6, 3, 7]> : tensor<8xui32>

    %pair = "stablehlo.all_gather"(%own) {
      all_gather_dim = 0,
      replica_groups = #stablehlo.replica_group_mesh_axes<
        mesh = #stablehlo.mesh<axes = [<name = "x", size = 2>, <name = "y", size = 4>]>,
        axes = [#stablehlo.axis_ref<name = "y", sub_axis_info = (1)2>]>
    } : (tensor<1xui32>) -> tensor<2xui32>
    %ids = stablehlo.broadcast_in_dim %id, dims = [] : (tensor<ui32>) -> tensor<2xui32>
    %others = stablehlo.constant dense<5> : tensor<2xui32>
    %digit = stablehlo.constant dense<[0, 2]> : tensor<2xui32>
    %first = stablehlo.and %ids, %others : tensor<2xui32>
    %expected = stablehlo.add %first, %digit : tensor<2xui32>
    check.expect_eq %pair, %expected : tensor<2xui32>
    return
  }
}
