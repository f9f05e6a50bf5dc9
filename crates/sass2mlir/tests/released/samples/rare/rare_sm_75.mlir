sass.func @rare_sm_75 version 1 for "sm_75" {
  %0 = sass.live_in : () -> (!sass.pred) {P6} loc("0x0000")
  sass.__HIR0X1E0_0x94f guard(%0) {stall=1} loc("0x0000")
  %1 = sass.MOV_0xa02 c[0x0][0x28] : () -> (!sass.reg) {R1 stall=3 yield} loc("0x0010")
  sass.exit {stall=5} loc("0x0020")
^bb1:  // pred: ^bb1
  sass.BRA_0x947 ^bb1 {stall=0 yield} loc("0x0030")
^bb2:  // no predecessors
  sass.NOP_0x918 {stall=0 yield} loc("0x0040")
  sass.NOP_0x918 {stall=0 yield} loc("0x0050")
  sass.NOP_0x918 {stall=0 yield} loc("0x0060")
  sass.NOP_0x918 {stall=0 yield} loc("0x0070")
  sass.unreachable loc("0x0070")
} {reference = "4f690000000000000000000000e20f00027a0100000a0000000f000000c60f004d790000000000000000800300ea0f0047790000f0ffffffffff830300c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f0018790000000000000000000000c00f00"} loc(unknown)
