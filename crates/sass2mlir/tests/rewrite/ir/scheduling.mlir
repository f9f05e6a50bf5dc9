// New values take free registers, pairs are aligned, and each consumer waits.
sass.func @new_values for "sm_90" {
  %old = sass.live_in : () -> (!sass.reg) {R2}
  %lo = sass.MOV_0x802 0x1 : () -> (!sass.reg) {R?}
  // => MOV R4, 0x1 | stall=1
  %hi = sass.MOV_0x802 0x2 : () -> (!sass.reg) {R?}
  // => MOV R5, 0x2 | stall=5 yield
  %x = sass.LDG_0x381.E [(%lo, %hi)] : (!sass.reg, !sass.reg) -> (!sass.reg) {R?}
  // => LDG.E R0, [R4] | stall=2 wr=2
  %p = sass.ISETP_0x20c.NE.AND %x, %old, PT : (!sass.reg, !sass.reg) -> (!sass.pred) {P?, PT}
  // => ISETP.NE.AND P0, PT, R0, R2, PT | stall=13 yield wait=2
  sass.exit guard(%p) ^next
  // => @P0 EXIT | stall=5
^next:
  sass.exit {stall=5}
  // => EXIT | stall=5
}
// -----
// A new reader waits for the compiler's load, also from another block.
sass.func @reads_a_load for "sm_90" {
  %x = sass.LDS_0x984 [RZ] : () -> (!sass.reg) {R2 stall=2 wr=1}
  // => LDS R2, [RZ] | stall=2 wr=1
  sass.fallthrough ^next
^next:
  sass.STS_0x388 [RZ], %x : (!sass.reg) -> ()
  // => STS [RZ], R2 | stall=1 wait=1
  sass.exit {stall=5}
  // => EXIT | stall=5
}
// -----
// The compiler lets the second load vouch for the first. A reader between them cannot.
sass.func @reads_an_uncovered_load for "sm_90" {
  %x = sass.LDS_0x984 [RZ] : () -> (!sass.reg) {R2 stall=1}
  // => LDS R2, [RZ] | stall=2 wr=0
  %z = sass.MOV_0x202 %x : (!sass.reg) -> (!sass.reg) {R?}
  // => MOV R0, R2 | stall=1 wait=0
  %y = sass.LDS_0x984 [0x4] : () -> (!sass.reg) {R3 stall=2 wr=0}
  // => LDS R3, [0x4] | stall=2 wr=0
  sass.exit {stall=5}
  // => EXIT | stall=5
}
// -----
// A register that is dead may still be being stored, and a DEPBAR's scoreboard is left alone.
sass.func @overwrites_a_store for "sm_90" {
  %x = sass.live_in : () -> (!sass.reg) {R2}
  sass.STS_0x388 [RZ], %x : (!sass.reg) -> () {stall=1}
  // => STS [RZ], R2 | stall=2 rd=1
  %y = sass.MOV_0x802 0x0 : () -> (!sass.reg) {R2}
  // => MOV R2, 0x0 | stall=1 wait=1
  sass.DEPBAR_0x91a.LE SB0, 0x1 {stall=4 yield}
  // => DEPBAR.LE SB0, 0x1 | stall=4 yield
  sass.exit {stall=5}
  // => EXIT | stall=5
}
// -----
// A reuse flag outlives what leaves its slot alone. A value of several blocks gets a register of its own.
sass.func @across_a_loop for "sm_90" {
  %a, %p = sass.live_in : () -> (!sass.reg, !sass.pred) {R0, P0}
  %b = sass.IADD3_0x810 %a, 0x1, RZ : (!sass.reg) -> (!sass.reg) {R2 stall=1 reuse=0x1}
  // => IADD3 R2, R0.reuse, 0x1, RZ | stall=1 reuse=0x1
  %zero = sass.UMOV_0x882 0x0 : () -> (!sass.ureg) {UR?}
  // => UMOV UR0, 0x0 | stall=7 yield
  sass.fallthrough ^loop(%zero : !sass.ureg)
^loop(%turns: !sass.ureg):
  %more = sass.UIADD3_0x1890 %turns, 0x1, URZ : (!sass.ureg) -> (!sass.ureg) {UR?}
  // => UIADD3 UR0, UR0, 0x1, URZ | stall=2
  sass.BRA_0x947 guard(%p) ^loop(%more : !sass.ureg), ^end {stall=5}
  // => @P0 BRA 0x20 | stall=5
^end:
  sass.exit {stall=5}
  // => EXIT | stall=5
}
// -----
// R2P writes back the predicates outside its mask, so it waits for each that is on its way.
sass.func @merges_predicates for "sm_90" {
  %x = sass.live_in : () -> (!sass.reg) {R2}
  %p = sass.R2P_0x804 PR, %x, 0x2 : (!sass.reg) -> (!sass.pred) {with P1}
  // => R2P PR, R2, 0x2 | stall=15 yield
  %q = sass.R2P_0x804 PR, %x, 0x1 : (!sass.reg) -> (!sass.pred) {with P0 stall=15 yield}
  // => R2P PR, R2, 0x1 | stall=15 yield
  sass.exit {stall=5}
  // => EXIT | stall=5
}
// -----
// R2UR.OR adds to its predicate, so a new one between the two may not take P0.
sass.func @accumulates_a_predicate for "sm_90" {
  %x = sass.live_in : () -> (!sass.reg) {R2}
  %a:2 = sass.R2UR_0x2ca %x : (!sass.reg) -> (!sass.pred, !sass.ureg) {P0, UR4 stall=15 yield}
  // => R2UR P0, UR4, R2 | ...
  %p = sass.ISETP_0x20c.NE.AND %x, RZ, PT : (!sass.reg) -> (!sass.pred) {P?, PT}
  // => ISETP.NE.AND P1, PT, R2, RZ, PT | ...
  %b:2 = sass.R2UR_0x2ca.OR %x : (!sass.reg) -> (!sass.pred, !sass.ureg) {P0, UR5 stall=15 yield}
  // => R2UR.OR P0, UR5, R2 | ...
  sass.exit {stall=5}
  // => EXIT | stall=5
}
// -----
// A load outlives its block, and is waited for around the loop. A global one leaves 0 and 1 to others.
sass.func @prefetches for "sm_90" {
  %a:2, %x, %p = sass.live_in : () -> (!sass.reg, !sass.reg, !sass.reg, !sass.pred) {R2:2, R4, P0}
  sass.fallthrough ^loop(%x : !sass.reg)
^loop(%last: !sass.reg):
  sass.STS_0x388 [RZ], %last : (!sass.reg) -> ()
  // => STS [RZ], R4 | stall=2 rd=2 wait=2
  %next = sass.LDG_0x381.E [(%a#0, %a#1)] : (!sass.reg, !sass.reg) -> (!sass.reg) {R4}
  // => LDG.E R4, [R2] | stall=1 wr=2 wait=2
  sass.BRA_0x947 guard(%p) ^loop(%next : !sass.reg), ^end
  // => @P0 BRA 0x0 | stall=5
^end:
  sass.exit
  // => EXIT | stall=5
}
// -----
// A source is flagged for the next instruction, unless it is overwritten or read through another slot.
sass.func @reuses for "sm_90" {
  %a, %b, %c = sass.live_in : () -> (!sass.reg, !sass.reg, !sass.reg) {R2, R3, R4}
  %x = sass.FFMA_0x223 %a, %b, %c : (!sass.reg, !sass.reg, !sass.reg) -> (!sass.reg) {R5}
  // => FFMA R5, R2.reuse, R3, R4 | stall=1 reuse=0x1
  %y = sass.FFMA_0x223 %a, %c, %b : (!sass.reg, !sass.reg, !sass.reg) -> (!sass.reg) {R2}
  // => FFMA R2, R2, R4, R3 | stall=4 yield
  %z = sass.FFMA_0x223 %y, %c, %x : (!sass.reg, !sass.reg, !sass.reg) -> (!sass.reg) {R6}
  // => FFMA R6, R2, R4, R5 | stall=1
  sass.exit
  // => EXIT | stall=5
}
// -----
// Arithmetic runs on past a barrier, so it must wait until a store before that has read its data.
sass.func @overwrites_after_a_barrier for "sm_90" {
  %x = sass.live_in : () -> (!sass.reg) {R2}
  sass.STS_0x388 [RZ], %x : (!sass.reg) -> ()
  // => STS [RZ], R2 | stall=1 rd=0
  sass.BAR.SYNC.DEFER_BLOCKING 0x0
  // => BAR.SYNC.DEFER_BLOCKING 0x0 | stall=6
  %y = sass.MOV_0x802 0x0 : () -> (!sass.reg) {R2}
  // => MOV R2, 0x0 | stall=1 wait=0
  sass.exit
  // => EXIT | stall=5
}
