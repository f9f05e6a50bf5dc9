// Registers table rows as ops, and verifies each op by itself. What needs an opcode table or the
// whole function is verified by crates/ir.
#include "Sass.h"

#include "dialect-defs.inc"
#define GET_TYPEDEF_CLASSES
#include "typedef-defs.inc"
#define GET_OP_CLASSES
#include "op-defs.inc"

namespace sass {

void SassDialect::initialize() {
  addTypes<RegType, PredType, UniformRegType, UniformPredType>();
  MLIRContext *context = getContext();
  registerTypes = {RegType::get(context), PredType::get(context), UniformRegType::get(context),
                   UniformPredType::get(context)};
  noAttributes = DictionaryAttr::get(context);
  addOperations<FuncOp>();
  for (StringRef name : {"sass.label", "sass.live_in", "sass.unknown"})
    addRow(name, false);
  for (StringRef name : {"sass.exit", "sass.fallthrough", "sass.unreachable"})
    addRow(name, true);
}

namespace {
template <class Op> struct Row : RegisteredOperationName::Model<Op> {
  SelfOwningTypeID id;

  Row(Dialect *dialect, StringRef name) : RegisteredOperationName::Model<Op>(dialect) {
    this->name = StringAttr::get(dialect->getContext(), name);
    this->typeID = id;
  }
  static void add(Dialect *dialect, StringRef name) {
    RegisteredOperationName::insert(std::make_unique<Row>(dialect, name), Op::getAttributeNames());
  }
};

LogicalResult verifyDefs(Operation *op, const Parts &parts) {
  auto results = op->getResultTypes();
  size_t count = 0;
  for (int32_t bits : parts.runs()) {
    Run run = Run::unpack(bits);
    if (run.file >= std::size(files) || (run.count && run.first + run.count > UINT8_MAX))
      return op->emitOpError("writes a register that does not exist");
    Type type = dialectOf(op->getName()).registerTypes[run.file];
    for (size_t end = count + run.count; count < end; count++)
      if (count < results.size() && results[count] != type)
        return op->emitOpError("puts a result of type ")
               << results[count] << " in a register of type " << type;
  }
  if (count != results.size())
    return op->emitOpError("has ") << results.size() << " results and names " << count
                                   << " registers for them; write {R4}, {R4:2}, or {R?} for any";
  return success();
}

LogicalResult verifyParts(Operation *op, const Parts &parts, size_t operands) {
  if (!isa_and_nonnull<FuncOp>(op->getParentOp()))
    return op->emitOpError("stands outside a sass.func");
  if (size_t places = parts.text().count('%'); places != operands)
    return op->emitOpError("has ") << operands << " operands and " << places << " places for them";
  if (parts.control < unscheduled || parts.control >= controlLimit)
    return op->emitOpError("has control bits out of range");
  if (parts.unprinted && parts.unprinted.size() % 2)
    return op->emitOpError("has an unprinted field with no value");
  return verifyDefs(op, parts);
}
} // namespace

OperationName SassDialect::addRow(StringRef name, bool isTerminator) {
  if (!RegisteredOperationName::lookup(name, getContext()))
    (isTerminator ? Row<TermOp>::add : Row<InstOp>::add)(this, name);
  return OperationName(name, getContext());
}

LogicalResult FuncOp::verify() {
  if (getVersion() < 1 || getVersion() > formatVersion)
    return emitOpError("has version ") << getVersion() << ", which this release does not read";
  if (getBody().front().getNumArguments())
    return emitOpError("has arguments; sass.live_in gives the registers that it starts with");
  return success();
}

LogicalResult InstOp::verify() {
  return verifyParts(*this, Parts::of(getProperties()), getNumOperands());
}

LogicalResult TermOp::verify() {
  return verifyParts(*this, Parts::of(getProperties()), ownOperands(*this).size());
}

ArrayRef<int32_t> sizesOf(TermOp op) {
  DenseI32ArrayAttr sizes = op.getProperties().sizes;
  return sizes ? sizes.asArrayRef() : ArrayRef<int32_t>();
}

static int64_t sum(ArrayRef<int32_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t(0));
}

bool sizesFit(Operation *op) {
  ArrayRef<int32_t> sizes = sizesOf(TermOp(op));
  return sizes.size() == op->getNumSuccessors() && sum(sizes) <= op->getNumOperands() &&
         llvm::all_of(sizes, [](int32_t size) { return size >= 0; });
}

OperandRange ownOperands(TermOp op) { return op->getOperands().drop_back(sum(sizesOf(op))); }

SuccessorOperands TermOp::getSuccessorOperands(unsigned index) {
  ArrayRef<int32_t> sizes = sizesOf(*this);
  unsigned start = getNumOperands() - sum(sizes.drop_front(index));
  MutableOperandRange::OperandSegment size(index, {getSizesAttrName(), getSizesAttr()});
  return SuccessorOperands(MutableOperandRange(*this, start, sizes[index], size));
}

} // namespace sass
