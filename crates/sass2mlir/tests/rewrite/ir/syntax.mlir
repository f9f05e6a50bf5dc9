// Marks, suffixes, pairs, floats and names.
sass.func @marks for "sm_90" {
  %a, %b, %u:2, %p = sass.live_in : () -> (!sass.reg, !sass.reg, !sass.ureg, !sass.ureg, !sass.pred) {R2:2, UR4:2, P1}
  %x = sass.LDG_0x1981.E desc[(%u#0, %u#1)][(%a, %b)<64>+-0x8] : (!sass.ureg, !sass.ureg, !sass.reg, !sass.reg) -> (!sass.reg) {R0 stall=2 wr=3}
  // => LDG.E R0, desc[UR4][R2.64+-0x8] | stall=2 wr=3
  %y = sass.FADD_0x421 guard(not %p) -|%x|, 1.5 else(%a) : (!sass.pred, !sass.reg, !sass.reg) -> (!sass.reg) {R2 stall=4 yield wait=0,3}
  // => @!P1 FADD R2, -|R0|, 1.5 | stall=4 yield wait=0,3
  %z = sass.LOP3_0x212.LUT %y, %b, RZ, 0xc0, not PT : (!sass.reg, !sass.reg) -> (!sass.reg) {R4 stall=1 reuse=0x1}
  // => LOP3.LUT R4, R2.reuse, R3, RZ, 0xc0, !PT | stall=1 reuse=0x1
  %t = sass.S2R_0x919 SR_TID.X : () -> (!sass.reg) {R5 stall=1 wr=0}
  // => S2R R5, SR_TID.X | stall=1 wr=0
  sass.unknown 0xffffffffffffffffffffffffffffffff
  // => 0xffffffffffffffffffffffffffffffff
  sass.exit {stall=5}
  // => EXIT | stall=5
}
// -----
// A use is encoded from its definition, a branch from its successor, and a place from its label.
sass.func @places version 1 for "sm_90" {
  %n = sass.MOV_0x802 @end : () -> (!sass.reg) {R7 stall=1}
  // => MOV R7, 0x50 | stall=1
  sass.BSSY_0x945 B0, @end {stall=5}
  // => BSSY B0, 0x50 | stall=5
  sass.fallthrough ^loop(%n : !sass.reg)
^loop(%i: !sass.reg):
  %j = sass.IADD3_0x810 %i, -0x1, RZ : (!sass.reg) -> (!sass.reg) {R7 stall=5}
  // => IADD3 R7, R7, -0x1, RZ | stall=5
  %p = sass.ISETP_0x20c.NE.AND %j, RZ, PT : (!sass.reg) -> (!sass.pred) {P2, PT stall=13 yield}
  // => ISETP.NE.AND P2, PT, R7, RZ, PT | stall=13 yield
  sass.BRA_0x947 guard(%p) ^loop(%j : !sass.reg), ^end {stall=5}
  // => @P2 BRA 0x20 | stall=5
^end:
  sass.label @end
  sass.exit {stall=5}
  // => EXIT | stall=5
}
// -----
// The generic form shows the attributes behind the text. A number may be of any type that holds it.
sass.func @attributes for "sm_90" {
  %a, %p = sass.live_in : () -> (!sass.reg, !sass.pred) {R2, P1}
  %x = "sass.FADD_0x421"(%p, %a, %a) <{guard = #sass.term<"!", #sass.value, "">, kept = #sass.value,
    sources = [#sass.term<"-|", #sass.value, "|">, 1.5 : f32], defs = #sass.defs<R2>,
    control = #sass.control<stall=4 yield wait=0,3>}> : (!sass.pred, !sass.reg, !sass.reg) -> !sass.reg
  // => @!P1 FADD R2, -|R2|, 1.5 | stall=4 yield wait=0,3
  "sass.STS_0x388"(%x) <{sources = [[#sass.term<"[", #sass.value, "">, #sass.term<"+", 8 : i32, "]">], "RZ"],
    control = #sass.control<stall=1>}> : (!sass.reg) -> ()
  // => STS [R2+0x8], RZ | stall=1
  sass.exit {stall=5}
  // => EXIT | stall=5
}
// -----
// The operands decide the row, and a number is rounded to its field or gives its bits.
sass.func @no_opcodes for "sm_90" {
  %a, %u, %p = sass.live_in : () -> (!sass.reg, !sass.ureg, !sass.pred) {R2, UR4, P0}
  %x = sass.FADD %a, %a : (!sass.reg, !sass.reg) -> (!sass.reg) {R3 stall=1}
  // => FADD R3, R2, R2 | stall=1
  %y = sass.FADD %a, %u : (!sass.reg, !sass.ureg) -> (!sass.reg) {R3 stall=1}
  // => FADD R3, R2, UR4 | stall=1
  %z = sass.FADD.FTZ %a, 0.1 : (!sass.reg) -> (!sass.reg) {R3 stall=1}
  // => FADD.FTZ R3, R2, 0.10000000149011611938 | stall=1
  %w = sass.FMUL %a, 0x3fc00000 : (!sass.reg) -> (!sass.reg) {R3 stall=1}
  // => FMUL R3, R2, 1.5 | stall=1
  sass.BRA guard(%p) ^end, ^end {stall=5}
  // => @P0 BRA 0x50 | stall=5
^end:
  sass.exit {stall=5}
  // => EXIT | stall=5
}
