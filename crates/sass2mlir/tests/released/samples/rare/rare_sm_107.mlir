sass.func @rare_sm_107 version 1 for "sm_107" {
  %0:11 = sass.live_in : () -> (!sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.pred, !sass.pred) {R1, R8:8, P1, P6} loc("0x0000")
  %1:20 = sass.CALL_0x343.ABS guard(%0#10) %0#9, (%0#1, %0#2) with(%0#0, %0#10) else(%0#9, %0#1, %0#2, %0#3, %0#4, %0#5, %0#6, %0#7, %0#8) : (!sass.pred, !sass.pred, !sass.reg, !sass.reg, !sass.reg, !sass.pred, !sass.pred, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg) -> (!sass.pred, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.reg, !sass.pred, !sass.pred) {with P1, R8:8, R1, R8:8, P1, P6 stall=1} loc("0x0000")
  sass.fallthrough ^bb1 loc("0x0000")
^bb1:  // pred: ^bb0
  %2 = sass.LDC_0xb82 c[0x0][0x37c] : () -> (!sass.reg) {R1 stall=1} loc("0x0010")
  sass.exit {stall=5} loc("0x0020")
^bb2:  // pred: ^bb2
  sass.BRA_0x947 ^bb2 {stall=0 yield} loc("0x0030")
^bb3:  // no predecessors
  sass.NOP_0x918 {stall=0 yield} loc("0x0040")
  sass.NOP_0x918 {stall=0 yield} loc("0x0050")
  sass.NOP_0x918 {stall=0 yield} loc("0x0060")
  sass.NOP_0x918 {stall=0 yield} loc("0x0070")
  sass.NOP_0x918 {stall=0 yield} loc("0x0080")
  sass.NOP_0x918 {stall=0 yield} loc("0x0090")
  sass.NOP_0x918 {stall=0 yield} loc("0x00a0")
  sass.NOP_0x918 {stall=0 yield} loc("0x00b0")
  sass.NOP_0x918 {stall=0 yield} loc("0x00c0")
  sass.NOP_0x918 {stall=0 yield} loc("0x00d0")
  sass.NOP_0x918 {stall=0 yield} loc("0x00e0")
  sass.NOP_0x918 {stall=0 yield} loc("0x00f0")
  sass.unreachable loc("0x00f0")
} {reference = "43630008000000000000800000e20f00827b01ff00df00000008000000e20f004d790000000000000000800300ea0f004779fc00fcffffffffff830300c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f00"} loc(unknown)
