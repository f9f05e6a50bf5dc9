// Turns the terms of an instruction into attributes, and back. src/operands.rs is the other side.
#include "Sass.h"

namespace sass {
namespace {

const llvm::fltSemantics &semanticsOf(TermKind kind) {
  switch (kind) {
  case TermKind::F16: return APFloat::IEEEhalf();
  case TermKind::BF16: return APFloat::BFloat();
  case TermKind::F32: return APFloat::IEEEsingle();
  default: return APFloat::IEEEdouble();
  }
}

Attribute valueOf(Builder &builder, const Term &term) {
  auto real = [&](FloatType type) {
    return FloatAttr::get(type, APFloat(semanticsOf(term.kind), APInt(type.getWidth(), term.low)));
  };
  auto natural = [&](const APInt &number) {
    return IntegerAttr::get(builder.getIntegerType(number.getBitWidth(), false), number);
  };
  switch (term.kind) {
  case TermKind::Values: return ValuesAttr::get(builder.getContext(), term.low);
  case TermKind::Signed: return builder.getI64IntegerAttr(term.low);
  case TermKind::Unsigned: return natural(APInt(64, term.low));
  case TermKind::Word: return natural(APInt(128, {term.low, term.high}));
  case TermKind::F16: return real(builder.getF16Type());
  case TermKind::BF16: return real(builder.getBF16Type());
  case TermKind::F32: return real(builder.getF32Type());
  case TermKind::F64: return real(builder.getF64Type());
  case TermKind::Name: return builder.getStringAttr(unwrap(term.name));
  case TermKind::Label: return FlatSymbolRefAttr::get(builder.getContext(), unwrap(term.name));
  }
  llvm_unreachable("each kind has a case");
}

/// A value with no marks around it stands for itself, so that a pattern can name it simply.
Attribute attributeOf(Builder &builder, const Term &term) {
  Attribute value = valueOf(builder, term);
  StringRef joint = term.place == Place::Space ? " " : term.place == Place::Plus ? "+" : "";
  if (joint.empty() && !term.prefix.length && !term.suffix.length)
    return value;
  return TermAttr::get(builder.getContext(), builder.getStringAttr(joint + unwrap(term.prefix)),
                       value, builder.getStringAttr(unwrap(term.suffix)));
}

/// Fills in the kind and the value of `term`. Fails where no instruction holds such an attribute.
bool readValue(Attribute value, Term &term) {
  auto is = [&](TermKind kind, uint64_t low = 0) { return term.kind = kind, term.low = low, true; };
  if (auto values = dyn_cast<ValuesAttr>(value))
    return values.getCount() && is(TermKind::Values, values.getCount());
  if (auto name = dyn_cast<StringAttr>(value))
    return term.name = wrap(name.getValue()), is(TermKind::Name);
  if (auto integer = dyn_cast<IntegerAttr>(value)) {
    APInt number = integer.getValue();
    if (number.getBitWidth() == 128)
      return term.high = number.getRawData()[1], is(TermKind::Word, number.getRawData()[0]);
    if (number.getBitWidth() > 64)
      return false;
    return integer.getType().isUnsignedInteger() ? is(TermKind::Unsigned, number.getZExtValue())
                                                 : is(TermKind::Signed, number.getSExtValue());
  }
  if (auto real = dyn_cast<FloatAttr>(value))
    for (TermKind kind : {TermKind::F64, TermKind::F32, TermKind::F16, TermKind::BF16})
      if (&semanticsOf(kind) == &real.getValue().getSemantics())
        return is(kind, real.getValue().bitcastToAPInt().getZExtValue());
  if (auto label = dyn_cast<FlatSymbolRefAttr>(value))
    return term.name = wrap(label.getValue()), is(TermKind::Label);
  return false;
}

bool visitTerm(Attribute attribute, Place place, function_ref<void(const Term &)> visit) {
  Term term{place};
  if (auto marked = dyn_cast<TermAttr>(attribute)) {
    StringRef prefix = marked.getPrefix();
    if (place == Place::Comma && prefix.consume_front(" "))
      term.place = Place::Space;
    if (place == Place::Bracket && prefix.consume_front("+"))
      term.place = Place::Plus;
    term.prefix = wrap(prefix), term.suffix = wrap(marked.getSuffix().getValue());
    attribute = marked.getValue();
  }
  return readValue(attribute, term) && (visit(term), true);
}

} // namespace

Operands Operands::get(MLIRContext *context, ArrayRef<Term> terms) {
  Builder builder(context);
  Operands operands;
  SmallVector<Attribute, 8> sources, group;
  for (auto [index, term] : llvm::enumerate(terms)) {
    Attribute attribute = attributeOf(builder, term);
    switch (term.place) {
    case Place::Guard: operands.guard = attribute; continue;
    case Place::Implicit: operands.implicit = cast<ValuesAttr>(attribute); continue;
    case Place::Kept: operands.kept = cast<ValuesAttr>(attribute); continue;
    default: group.push_back(attribute);
    }
    Place next = index + 1 < terms.size() ? terms[index + 1].place : Place::Comma;
    if (next != Place::Plus && next != Place::Bracket) {
      sources.push_back(group.size() == 1 ? group[0] : builder.getArrayAttr(group));
      group.clear();
    }
  }
  if (!sources.empty())
    operands.sources = builder.getArrayAttr(sources);
  return operands;
}

bool Operands::visitTerms(function_ref<void(const Term &)> visit) const {
  if (guard && !visitTerm(guard, Place::Guard, visit))
    return false;
  for (const Attribute &source : sources ? sources.getValue() : ArrayRef<Attribute>()) {
    auto group = dyn_cast<ArrayAttr>(source);
    Place place = Place::Comma;
    for (Attribute term : group ? group.getValue() : ArrayRef(source))
      if (!visitTerm(term, std::exchange(place, Place::Bracket), visit))
        return false;
  }
  return (!implicit || visitTerm(implicit, Place::Implicit, visit)) &&
         (!kept || visitTerm(kept, Place::Kept, visit));
}

LogicalResult Operands::read(MLIRContext *context, StringRef syntax,
                             function_ref<InFlightDiagnostic()> emitError) {
  std::string complaint;
  if (sassReadSyntax(wrap(context), wrap(syntax), this, appendTo, &complaint))
    return success();
  return emitError() << complaint;
}

StringRef SassDialect::syntaxOf(const Operands &operands) {
  std::lock_guard lock(syntaxesMutex);
  StringAttr &known =
      syntaxes[{operands.guard, operands.sources, operands.implicit, operands.kept}];
  if (!known) {
    std::string syntax;
    sassWriteSyntax(&operands, appendTo, &syntax);
    known = StringAttr::get(getContext(), syntax);
  }
  return known;
}

} // namespace sass
