// What the dialect's C++ files share.
#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialect-decls.inc"
#define GET_TYPEDEF_CLASSES
#include "typedef-decls.inc"
#define GET_OP_CLASSES
#include "op-decls.inc"

namespace sass {
using namespace mlir;

/// The newest version of the text that this build reads, and the one that it writes.
constexpr int32_t formatVersion = 1;

struct File {
  StringLiteral prefix, constant, type;
};
constexpr File files[] = {{"R", "RZ", "!sass.reg"},
                          {"P", "PT", "!sass.pred"},
                          {"UR", "URZ", "!sass.ureg"},
                          {"UP", "UPT", "!sass.upred"}};
constexpr unsigned predicateFile = 1;

/// Consecutive registers that an op writes: one element of `defs`.
struct Run {
  uint8_t first = 0;
  /// The number of results. It is 0 for a constant register, which drops what is written.
  uint8_t count = 0;
  uint8_t file = 0;
  uint8_t flags = 0;

  /// The lowering is to choose `first`.
  static constexpr uint8_t unassigned = 1;
  /// No leading operand of the instruction names the run.
  static constexpr uint8_t implicit = 2;

  static Run unpack(uint32_t bits) {
    return {uint8_t(bits), uint8_t(bits >> 8), uint8_t(bits >> 16), uint8_t(bits >> 24)};
  }
  int32_t pack() const { return first | count << 8 | file << 16 | flags << 24; }
};

/// A field of `control`.
struct ControlField {
  StringLiteral name;
  unsigned shift, width;
  /// The value that is not printed.
  unsigned unset;

  unsigned mask() const { return (1u << width) - 1; }
  unsigned of(int32_t control) const { return control >> shift & mask(); }
  void set(int32_t &control, unsigned value) const {
    control = (control & ~(mask() << shift)) | value << shift;
  }
};
inline constexpr ControlField stallField{"stall", 0, 4, 1}, holdField{"yield", 4, 1, 1},
    writeField{"wr", 5, 3, 7}, readField{"rd", 8, 3, 7}, waitField{"wait", 11, 6, 0},
    reuseField{"reuse", 17, 4, 0};
constexpr int32_t unscheduled = -1;
constexpr int32_t defaultControl = 0x7f1;
constexpr int32_t controlLimit = 1 << 21;

/// The parts that both models have.
struct Parts {
  ArrayAttr mods;
  StringAttr syntax;
  DenseI32ArrayAttr defs;
  DenseI64ArrayAttr unprinted;
  int32_t control = unscheduled;

  template <class Properties> static Parts of(const Properties &from) {
    return {from.mods, from.syntax, from.defs, from.unprinted, from.control};
  }
  template <class Properties> void store(Properties &to) const {
    to.mods = mods, to.syntax = syntax, to.defs = defs, to.unprinted = unprinted;
    to.control = control;
  }
  StringRef text() const { return syntax ? syntax.getValue() : StringRef(); }
  ArrayRef<int32_t> runs() const { return defs ? defs.asArrayRef() : ArrayRef<int32_t>(); }
};

inline SassDialect &dialectOf(OperationName name) {
  return *static_cast<SassDialect *>(name.getDialect());
}

bool sizesFit(Operation *op);
ArrayRef<int32_t> sizesOf(TermOp op);
/// The operands that do not go to a successor.
OperandRange ownOperands(TermOp op);

ParseResult parseSymbolName(OpAsmParser &parser, StringAttr &name);
void printSymbolName(OpAsmPrinter &printer, Operation *, StringAttr name);
ParseResult parseVersion(OpAsmParser &parser, int32_t &version);
void printVersion(OpAsmPrinter &printer, Operation *, int32_t version);
} // namespace sass
