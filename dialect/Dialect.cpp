// Registers table rows as ops, and verifies each op by itself. What needs an opcode table or the
// whole function is verified by crates/ir.
#include "Sass.h"

#include "dialect-defs.inc"
#define GET_ATTRDEF_CLASSES
#include "attrdef-defs.inc"
#define GET_TYPEDEF_CLASSES
#include "typedef-defs.inc"
#define GET_OP_CLASSES
#include "op-defs.inc"

namespace sass {

void SassDialect::initialize() {
  addAttributes<ValuesAttr, TermAttr, DefsAttr, ControlAttr>();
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
/// The generic form may also give the operands as one `syntax` string, and `control` and `defs` as
/// their bits. Files of version 1 were stored so.
template <class Properties>
LogicalResult readUntyped(NamedAttrList &attributes, Properties &properties,
                          function_ref<InFlightDiagnostic()> emitError) {
  Parts parts;
  if (auto syntax = dyn_cast_if_present<StringAttr>(attributes.get("syntax")))
    if (failed(parts.operands.read(syntax.getContext(), syntax, emitError)))
      return failure();
  if (auto control = dyn_cast_if_present<IntegerAttr>(attributes.get("control"))) {
    std::optional<int64_t> bits = control.getValue().trySExtValue();
    if (!bits || *bits < unscheduled || *bits >= controlLimit)
      return emitError() << "the control bits are out of range";
    if (*bits != unscheduled)
      parts.control = ControlAttr::get(control.getContext(), *bits);
    attributes.erase("control");
  }
  if (auto defs = dyn_cast_if_present<DenseI32ArrayAttr>(attributes.get("defs"))) {
    if (!llvm::all_of(defs.asArrayRef(), [](int32_t bits) { return Run::unpack(bits).exists(); }))
      return emitError() << "it writes a register that does not exist";
    parts.defs = DefsAttr::get(defs.getContext(), defs.asArrayRef());
    attributes.erase("defs");
  }
  parts.store(properties);
  return success();
}

/// The index in a name such as `src1`, if it is below `count`.
std::optional<size_t> sourceIndex(StringRef name, size_t count = SIZE_MAX) {
  size_t index;
  if (name.consume_front("src") && !name.getAsInteger(10, index) && index < count)
    return index;
  return std::nullopt;
}

size_t sizeOf(ArrayAttr array) { return array ? array.size() : 0; }

/// Hides the hooks that ODS generates for a model's properties. A pattern can match only whole
/// attributes, so each of `sources` also goes by a name of its own: `src0`, `src1` and so on.
template <class Op> struct Hooks : Op {
  using Op::Op;
  using Properties = typename Op::Properties;

  static std::optional<Attribute> getInherentAttr(MLIRContext *context,
                                                  const Properties &properties, StringRef name) {
    if (std::optional<size_t> index = sourceIndex(name, sizeOf(properties.sources)))
      return properties.sources[*index];
    return Op::getInherentAttr(context, properties, name);
  }

  static void setInherentAttr(Properties &properties, StringRef name, Attribute value) {
    std::optional<size_t> index = sourceIndex(name, sizeOf(properties.sources));
    if (!index || !value)
      return Op::setInherentAttr(properties, name, value);
    SmallVector<Attribute> sources(properties.sources.getValue());
    sources[*index] = value;
    properties.sources = ArrayAttr::get(value.getContext(), sources);
  }

  static LogicalResult setPropertiesFromAttr(Properties &properties, Attribute attribute,
                                             function_ref<InFlightDiagnostic()> emitError) {
    if (auto dictionary = dyn_cast<DictionaryAttr>(attribute)) {
      NamedAttrList attributes(dictionary);
      if (failed(readUntyped(attributes, properties, emitError)))
        return failure();
      attribute = attributes.getDictionary(attribute.getContext());
    }
    return Op::setPropertiesFromAttr(properties, attribute, emitError);
  }
};

template <class Op> struct Row : RegisteredOperationName::Model<Hooks<Op>> {
  SelfOwningTypeID id;

  Row(Dialect *dialect, StringRef name) : RegisteredOperationName::Model<Hooks<Op>>(dialect) {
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
    if (!run.exists())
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
  size_t places = 0;
  auto count = [&](const Term &term) { places += term.kind == TermKind::Values ? term.low : 0; };
  if (!parts.operands.visitTerms(count))
    return op->emitOpError("has a source that is no number, name, label or #sass.value");
  if (places != operands)
    return op->emitOpError("has ") << operands << " operands and " << places << " places for them";
  for (NamedAttribute attribute : op->getRawDictionaryAttrs())
    if (sourceIndex(attribute.getName()))
      return op->emitOpError("has no source ") << attribute.getName();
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
