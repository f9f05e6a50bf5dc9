// The dialect's C interface, which src/lib.rs declares and documents. MLIR's own C API reaches
// properties only by name, through a dictionary, which costs more than the rest of lifting.
#include "Sass.h"
#include "mlir/CAPI/Utils.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"

struct SassParts {
  const void *name;
  MlirAttribute mods;
  sass::Operands operands;
  MlirAttribute unprinted, defs;
  int32_t control;
};

struct SassOpView {
  SassParts parts;
  int64_t offset;
  size_t operands, results, successors;
  const int32_t *sizes;
};

namespace sass {
namespace {

template <class Attr> Attr as(MlirAttribute attribute) {
  return llvm::cast_if_present<Attr>(unwrap(attribute));
}

ControlAttr controlOf(SassDialect &dialect, int32_t bits) {
  if (bits == unscheduled)
    return {};
  Attribute &known = dialect.controls[bits];
  if (!known)
    known = ControlAttr::get(dialect.getContext(), bits);
  return cast<ControlAttr>(known);
}

template <class Op>
Operation *create(const SassParts &from, Location location, ValueRange operands,
                  typename Op::Properties properties, BlockRange successors) {
  auto name = OperationName::getFromOpaquePointer(from.name);
  Parts parts{as<ArrayAttr>(from.mods), from.operands, as<DefsAttr>(from.defs),
              controlOf(dialectOf(name), from.control), as<DenseI64ArrayAttr>(from.unprinted)};
  parts.store(properties);
  SmallVector<Type, 8> types;
  for (int32_t bits : parts.runs())
    types.append(Run::unpack(bits).count, dialectOf(name).registerTypes[Run::unpack(bits).file]);
  return Operation::create(location, name, types, operands, dialectOf(name).noAttributes,
                           &properties, successors, /*numRegions=*/0);
}

int64_t offsetOf(Location location) {
  auto named = dyn_cast<NameLoc>(location);
  StringRef digits = named ? named.getName().getValue() : StringRef();
  uint32_t offset;
  return digits.consume_front("0x") && !digits.getAsInteger(16, offset) ? int64_t(offset) : -1;
}

} // namespace
} // namespace sass

using namespace sass;

extern "C" {

const void *sassAddRow(MlirContext context, MlirStringRef name, bool isTerminator) {
  auto *dialect = unwrap(context)->getOrLoadDialect<SassDialect>();
  return dialect->addRow(unwrap(name), isTerminator).getAsOpaquePointer();
}

MlirType sassRegisterType(MlirContext context, size_t file) {
  return wrap(unwrap(context)->getOrLoadDialect<SassDialect>()->registerTypes[file]);
}

void sassInternOperands(MlirContext context, const Term *terms, size_t count, Operands *operands) {
  *operands = Operands::get(unwrap(context), {terms, count});
}

void sassVisitTerms(const Operands *operands, void (*visit)(const Term *, void *), void *sink) {
  operands->visitTerms([&](const Term &term) { visit(&term, sink); });
}

MlirAttribute sassDefs(MlirContext context, const int32_t *runs, size_t count) {
  return wrap(DefsAttr::get(unwrap(context), {runs, count}));
}

const int32_t *sassRuns(MlirAttribute defs, size_t *count) {
  ArrayRef<int32_t> runs = as<DefsAttr>(defs).getRuns();
  *count = runs.size();
  return runs.data();
}

MlirOperation sassCreate(const SassParts *parts, MlirLocation location, const MlirValue *operands,
                         size_t operandCount, const MlirBlock *successors, const int32_t *sizes,
                         size_t successorCount) {
  SmallVector<Value, 16> values;
  unwrapList(operandCount, operands, values);
  if (!OperationName::getFromOpaquePointer(parts->name).hasTrait<OpTrait::IsTerminator>())
    return wrap(create<InstOp>(*parts, unwrap(location), values, {}, {}));
  SmallVector<Block *, 2> blocks;
  unwrapList(successorCount, successors, blocks);
  TermOp::Properties properties;
  if (successorCount)
    properties.sizes = DenseI32ArrayAttr::get(unwrap(location).getContext(), {sizes, successorCount});
  return wrap(create<TermOp>(*parts, unwrap(location), values, properties, blocks));
}

bool sassView(MlirOperation operation, SassOpView *view) {
  Operation *op = unwrap(operation);
  Parts parts;
  view->sizes = nullptr;
  if (auto instruction = dyn_cast<InstOp>(op)) {
    parts = Parts::of(instruction.getProperties());
  } else if (auto terminator = dyn_cast<TermOp>(op)) {
    parts = Parts::of(terminator.getProperties());
    view->sizes = sizesOf(terminator).data();
  } else {
    return false;
  }
  auto raw = [](Attribute attribute) { return wrap(attribute); };
  view->parts = {op->getName().getAsOpaquePointer(), raw(parts.mods), parts.operands,
                 raw(parts.unprinted), raw(parts.defs),
                 parts.control ? parts.control.getBits() : unscheduled};
  view->offset = offsetOf(op->getLoc());
  view->operands = op->getNumOperands();
  view->results = op->getNumResults();
  view->successors = op->getNumSuccessors();
  return true;
}

void sassPrint(MlirOperation operation, MlirStringCallback write, void *sink) {
  mlir::detail::CallbackOstream stream(write, sink);
  stream.SetBufferSize(1 << 16);
  unwrap(operation)->print(stream,
                           OpPrintingFlags().useLocalScope().enableDebugInfo().assumeVerified());
  stream.flush();
}

DialectPluginLibraryInfo sassPluginInfo(const char *version, void (*addRows)(MlirContext)) {
  static auto add = addRows;
  return {MLIR_PLUGIN_API_VERSION, "sass", version, [](DialectRegistry *registry) {
            registry->insert<SassDialect>();
            registry->addExtension(+[](MLIRContext *context, SassDialect *) { add(wrap(context)); });
          }};
}

} // extern "C"
