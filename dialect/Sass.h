// What the dialect's C++ files share.
#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include <mutex>

namespace sass {
struct Operands;
}

#include "dialect-decls.inc"
#define GET_ATTRDEF_CLASSES
#include "attrdef-decls.inc"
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
  bool exists() const { return file < std::size(files) && (!count || first + count <= UINT8_MAX); }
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

/// `Place`, `TermKind` and `Term` mirror the types of src/operands/raw.rs, which documents them.
enum class Place : uint8_t { Comma, Space, Plus, Bracket, Guard, Implicit, Kept };
enum class TermKind : uint8_t { Values, Signed, Unsigned, Word, F16, BF16, F32, F64, Name, Label };
struct Term {
  Place place;
  TermKind kind;
  uint64_t low, high;
  MlirStringRef prefix, name, suffix;
};

/// What an instruction reads. It mirrors `OperandAttributes` in src/operands/raw.rs.
struct Operands {
  Attribute guard;
  ArrayAttr sources;
  ValuesAttr implicit, kept;

  static Operands get(MLIRContext *context, ArrayRef<Term> terms);
  /// Stops and fails at an attribute that is no term.
  bool visitTerms(function_ref<void(const Term &)> visit) const;
  /// Takes its attributes from a text with a `%` for each value.
  LogicalResult read(MLIRContext *context, StringRef syntax,
                     function_ref<InFlightDiagnostic()> emitError);
};

/// The parts that both models have.
struct Parts {
  ArrayAttr mods;
  Operands operands;
  DefsAttr defs;
  ControlAttr control;
  DenseI64ArrayAttr unprinted;

  template <class Properties> static Parts of(const Properties &from) {
    Operands operands{from.guard, from.sources, from.implicit, from.kept};
    return {from.mods, operands, from.defs, from.control, from.unprinted};
  }
  template <class Properties> void store(Properties &to) const {
    to.guard = operands.guard, to.sources = operands.sources;
    to.implicit = operands.implicit, to.kept = operands.kept;
    to.mods = mods, to.defs = defs, to.control = control, to.unprinted = unprinted;
  }
  ArrayRef<int32_t> runs() const { return defs ? defs.getRuns() : ArrayRef<int32_t>(); }
};

/// One bit for each resource. It mirrors `Effects` in src/effects.rs.
struct Effects {
  uint8_t reads, writes;
};

/// An `MlirStringCallback` whose sink is a `std::string`.
inline void appendTo(MlirStringRef piece, void *text) {
  static_cast<std::string *>(text)->append(piece.data, piece.length);
}

// NVIDIA's operand syntax and the facts about each mnemonic are stated once, in crates/isa. The
// C++ reaches them through these functions of src/.
extern "C" {
bool sassReadSyntax(MlirContext, MlirStringRef syntax, Operands *, MlirStringCallback complain,
                    void *sink);
void sassWriteSyntax(const Operands *, MlirStringCallback write, void *sink);
Effects sassEffects(MlirStringRef row, const MlirStringRef *mods, size_t modCount, size_t results);
}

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
