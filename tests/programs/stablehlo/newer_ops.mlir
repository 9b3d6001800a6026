// Ops that are rewritten for PJRT plugins, which may be too old to know them.

func.func @mulhi_carries_between_halves() {
  %x = stablehlo.constant dense<[-1, -9223372036854775808, 9223372036854775807, -4294967297]> : tensor<4xi64>
  %y = stablehlo.constant dense<[-1, -9223372036854775808, -9223372036854775808, 4294967295]> : tensor<4xi64>
  %signed = "chlo.mulhi"(%x, %y) : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi64>
  check.expect_eq_const %signed, dense<[0, 4611686018427387904, -4611686018427387904, -1]> : tensor<4xi64>
  %u = stablehlo.constant dense<[255, 16, 200, 15]> : tensor<4xui8>
  %unsigned = "chlo.mulhi"(%u, %u) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xui8>
  check.expect_eq_const %unsigned, dense<[254, 1, 156, 0]> : tensor<4xui8>
  func.return
}

// -----

func.func @the_least_come_first() {
  %x = stablehlo.constant dense<[3, -128, 127, -128]> : tensor<4xi8>
  %least:2 = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 3 : i64, largest = false}}
    : (tensor<4xi8>) -> (tensor<3xi8>, tensor<3xi32>)
  check.expect_eq_const %least#0, dense<[-128, -128, 3]> : tensor<3xi8>
  check.expect_eq_const %least#1, dense<[1, 3, 0]> : tensor<3xi32>
  func.return
}
