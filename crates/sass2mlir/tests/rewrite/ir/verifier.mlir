sass.func @overwritten for "sm_90" {
  %a = sass.MOV_0x802 0x1 : () -> (!sass.reg) {R4 stall=1} loc("0x0000")
  %b = sass.MOV_0x802 0x2 : () -> (!sass.reg) {R4 stall=6} loc("0x0010")
  %c = sass.MOV_0x202 %a : (!sass.reg) -> (!sass.reg) {R5 stall=1} loc("0x0020") // error: R4, which is overwritten on the way, at 0x0010
  sass.exit {stall=5}
}
// -----
sass.func @overwritten_on_the_next_turn for "sm_90" {
  %a, %p = sass.live_in : () -> (!sass.reg, !sass.pred) {R4, P0}
  sass.fallthrough ^loop
^loop:
  %b = sass.MOV_0x202 %a : (!sass.reg) -> (!sass.reg) {R4 stall=6} // error: R4, which is overwritten on the way
  sass.BRA_0x947 guard(%p) ^loop, ^end {stall=5}
^end:
  sass.exit {stall=5}
}
// -----
sass.func @two_registers_for_one_argument for "sm_90" {
  %a, %b, %p = sass.live_in : () -> (!sass.reg, !sass.reg, !sass.pred) {R4:2, P0}
  sass.BRA_0x947 guard(%p) ^end(%a : !sass.reg), ^end(%b : !sass.reg) {stall=5} // error: passes R5 to a block argument that is in R4
^end(%c: !sass.reg):
  sass.exit {stall=5}
}
// -----
sass.func @pair_apart for "sm_90" {
  %a, %b = sass.live_in : () -> (!sass.reg, !sass.reg) {R4, R7}
  sass.STS_0x388.64 [RZ], (%a, %b) : (!sass.reg, !sass.reg) -> () {stall=1} // error: reads R4, R5, but is given R4, R7
  sass.exit {stall=5}
}
// -----
sass.func @result_too_narrow for "sm_90" {
  %a = sass.CS2R_0x805 SRZ : () -> (!sass.reg) {R4 stall=1} // error: writes R4, R5, but defines R4
  sass.exit {stall=5}
}
// -----
sass.func @register_by_name for "sm_90" {
  %a = sass.MOV_0x202 R9 : () -> (!sass.reg) {R4 stall=1} // error: reads R9, but is given nothing
  sass.exit {stall=5}
}
// -----
sass.func @no_register for "sm_90" {
  %a = sass.MOV_0x802 0x1 : () -> (!sass.reg) {stall=1} loc("0x0000") // error: or {R?} for any
  sass.exit {stall=5}
}
// -----
sass.func @misspelt_modifier for "sm_90" {
  sass.MEMBAR_0x992.SC.GUP {stall=1} // error: has no modifier .GUP; did you mean .GPU?
  sass.exit {stall=5}
}
// -----
sass.func @misspelt_row for "sm_90" {
  sass.MEMBAR_0x993.SC.GPU {stall=1} // error: sm_90 has no row MEMBAR_0x993; leave the opcode out, or take MEMBAR_0x992
  sass.exit {stall=5}
}
// -----
sass.func @long_stall for "sm_90" {
  sass.exit {stall=16} // error: expected a number below 16
}
// -----
sass.func @guard_with_nowhere_to_go for "sm_90" {
  %p = sass.live_in : () -> (!sass.pred) {P0}
  sass.exit guard(%p) {stall=5} // error: this needs 1 successors, not 0
^next:
  sass.exit {stall=5}
}
// -----
sass.func @falls_too_far for "sm_90" {
  sass.fallthrough ^far // error: must be the next block; add a branch
^near:
  sass.exit {stall=5}
^far:
  sass.exit {stall=5}
}
// -----
sass.func @no_label for "sm_90" {
  sass.BSSY_0x945 B0, @end {stall=5} // error: no sass.label defines @end
  sass.exit {stall=5}
}
// -----
sass.func @from_the_future version 2 for "sm_90" { // error: use a newer sass2mlir
  sass.novelty
}
// -----
sass.func @too_old for "sm_61" { // error: sm_61 is not supported...
  sass.exit {stall=5}
}
// -----
sass.func @new_code_beside_an_unknown_word for "sm_90" {
  sass.NOP_0x918
  sass.unknown 0xffffffffffffffffffffffffffffffff // error: the code around it cannot change
  sass.exit {stall=5}
}
// -----
sass.func @source_of_no_kind for "sm_90" {
  "sass.NANOSLEEP_0x95d"() <{sources = [unit]}> : () -> () // error: has a source that is no number, name, label or #sass.value
  sass.exit {stall=5}
}
// -----
sass.func @value_with_no_operand for "sm_90" {
  "sass.NANOSLEEP_0x35d"() <{sources = [#sass.value<2>]}> : () -> () // error: has 0 operands and 2 places for them
  sass.exit {stall=5}
}
// -----
sass.func @number_for_a_guard for "sm_90" {
  "sass.NOP_0x918"() <{guard = 1}> : () -> () // error: takes one value as a guard
  sass.exit {stall=5}
}
// -----
sass.func @source_left_out for "sm_90" {
  sass.BSSY_0x945 B0, {stall=5} // error: expected an operand at the end
  sass.exit {stall=5}
}
// -----
sass.func @source_past_the_last for "sm_90" {
  sass.NANOSLEEP_0x95d 0x1 attributes {src1 = 2} // error: has no source "src1"
  sass.exit {stall=5}
}
// -----
sass.func @misspelt_mnemonic for "sm_90" {
  sass.MEMBER.SC.GPU {stall=1} // error: sm_90 has no instruction MEMBER; did you mean MEMBAR?
  sass.exit {stall=5}
}
// -----
sass.func @row_of_other_operands for "sm_90" {
  %a = sass.MOV_0x202 0x1 : () -> (!sass.reg) {R4 stall=1} // error: with opcode 0x802, and not 0x202; leave the opcode out
  sass.exit {stall=5}
}
