// Prints an instruction as one line:
//   NAME.MODS SYNTAX SUCCESSORS : TYPES {REGISTERS CONTROL UNPRINTED} attributes {...}
#include "Sass.h"

namespace sass {
namespace {

void printSyntax(OpAsmPrinter &printer, StringRef syntax, OperandRange operands) {
  raw_ostream &out = printer.getStream();
  if (!syntax.empty())
    out << ' ';
  for (Value operand : operands) {
    auto [before, after] = syntax.split('%');
    out << before;
    printer.printOperand(operand);
    syntax = after;
  }
  out << syntax;
}

unsigned fileOf(const SassDialect &dialect, Type type) {
  return llvm::find(dialect.registerTypes, type) - dialect.registerTypes.begin();
}

/// Spells the types itself, since MLIR builds and scans a string for each one that it prints.
void printTypes(raw_ostream &out, const SassDialect &dialect, ValueRange values) {
  llvm::interleaveComma(values, out,
                        [&](Value value) { out << files[fileOf(dialect, value.getType())].type; });
}

void printSignature(raw_ostream &out, Operation *op, OperandRange operands) {
  const SassDialect &dialect = dialectOf(op->getName());
  auto isPredicate = [&](Type type) { return type == dialect.registerTypes[predicateFile]; };
  if (!op->getNumResults() && llvm::all_of(operands.getTypes(), isPredicate))
    return;
  out << " : (";
  printTypes(out, dialect, operands);
  out << ") -> (";
  printTypes(out, dialect, op->getResults());
  out << ')';
}

void printRuns(raw_ostream &out, ArrayRef<int32_t> runs) {
  bool isImplicit = false;
  for (auto [index, bits] : llvm::enumerate(runs)) {
    Run run = Run::unpack(bits);
    if (run.flags & Run::implicit && !std::exchange(isImplicit, true))
      out << (index ? " with " : "with ");
    else if (index)
      out << ", ";
    if (!run.count)
      out << files[run.file].constant;
    else if (run.flags & Run::unassigned)
      out << files[run.file].prefix << '?';
    else
      out << files[run.file].prefix << unsigned(run.first);
    if (run.count > 1)
      out << ':' << unsigned(run.count);
  }
}

void printControl(raw_ostream &out, int32_t control) {
  out << "stall=" << stallField.of(control);
  if (!holdField.of(control))
    out << " yield";
  for (const ControlField &field : {writeField, readField})
    if (field.of(control) != field.unset)
      out << ' ' << field.name << '=' << char('0' + field.of(control));
  StringRef separator = " wait=";
  for (unsigned waits = waitField.of(control); waits; waits &= waits - 1)
    out << std::exchange(separator, ",") << char('0' + llvm::countr_zero(waits));
  if (unsigned reuse = reuseField.of(control))
    out << " reuse=0x" << llvm::hexdigit(reuse, true);
}

void printTrailer(raw_ostream &out, const Parts &parts) {
  StringRef separator = " {";
  if (!parts.runs().empty())
    printRuns(out << std::exchange(separator, " "), parts.runs());
  if (parts.control)
    printControl(out << std::exchange(separator, " "), parts.control.getBits());
  if (parts.unprinted)
    for (ArrayRef<int64_t> rest = parts.unprinted; !rest.empty(); rest = rest.drop_front(2))
      (out << std::exchange(separator, " ") << 'b' << rest[0] << "=0x").write_hex(rest[1]);
  if (separator == " ")
    out << '}';
}

void printInstruction(OpAsmPrinter &printer, Operation *op, const Parts &parts,
                      OperandRange operands, ArrayRef<int32_t> sizes) {
  raw_ostream &out = printer.getStream();
  if (parts.mods)
    for (StringRef mod : parts.mods.getAsValueRange<StringAttr>())
      out << '.' << mod;
  printSyntax(printer, dialectOf(op->getName()).syntaxOf(parts.operands), operands);
  OperandRange passed = op->getOperands().drop_front(operands.size());
  for (auto [index, size] : llvm::enumerate(sizes)) {
    out << (index ? ", " : " ");
    printer.printSuccessor(op->getSuccessor(index));
    if (size) {
      out << '(';
      printer.printOperands(passed.take_front(size));
      printTypes(out << " : ", dialectOf(op->getName()), passed.take_front(size));
      out << ')';
    }
    passed = passed.drop_front(size);
  }
  printSignature(out, op, operands);
  printTrailer(out, parts);
  if (!op->getRawDictionaryAttrs().empty())
    printer.printOptionalAttrDictWithKeyword(op->getRawDictionaryAttrs().getValue());
}

} // namespace

void InstOp::print(OpAsmPrinter &printer) {
  printInstruction(printer, *this, Parts::of(getProperties()), getOperands(), {});
}

void TermOp::print(OpAsmPrinter &printer) {
  printInstruction(printer, *this, Parts::of(getProperties()), ownOperands(*this), sizesOf(*this));
}

void DefsAttr::print(AsmPrinter &printer) const {
  printRuns(printer.getStream() << '<', getRuns());
  printer << '>';
}

void ControlAttr::print(AsmPrinter &printer) const {
  printControl(printer.getStream() << '<', getBits());
  printer << '>';
}

void printSymbolName(OpAsmPrinter &printer, Operation *, StringAttr name) {
  printer.printSymbolName(name);
}

void printVersion(OpAsmPrinter &printer, Operation *, int32_t version) {
  printer << "version " << version;
}

} // namespace sass
