// Parses what Printer.cpp prints. An instruction has no closing token, and the next one may start
// with a value as an operand does, so its operands end where its line does.
#include "Sass.h"

namespace sass {
namespace {

/// Reads the words that stand between an instruction's braces.
class TrailerParser {
public:
  explicit TrailerParser(AsmParser &parser) : parser(parser) {}

  /// Reads up to and with the closing token, which `parseEnd` takes if it is next.
  ParseResult parseUntil(ParseResult (AsmParser::*parseEnd)()) {
    while (failed((parser.*parseEnd)()))
      if (parseItem())
        return failure();
    return success();
  }

  SmallVector<int32_t> runs;
  int32_t control = unscheduled;
  SmallVector<int64_t> unprinted;

private:
  AsmParser &parser;
  uint8_t flags = 0;

  ParseResult parseItem() {
    SMLoc at = parser.getCurrentLocation();
    StringRef word;
    if (parser.parseKeyword(&word))
      return failure();
    if (word == "with")
      return flags = Run::implicit, success();
    if (const ControlField *field = controlField(word))
      return parseControlField(*field);
    if (uint8_t firstBit; word.starts_with("b") && !word.drop_front().getAsInteger(10, firstBit)) {
      uint64_t value;
      if (parser.parseEqual() || parser.parseInteger(value))
        return failure();
      return unprinted.append({firstBit, int64_t(value)}), success();
    }
    Run run{0, 0, 0, flags};
    if (parseRun(word, at, run))
      return failure();
    runs.push_back(run.pack());
    (void)parser.parseOptionalComma();
    return success();
  }

  ParseResult parseBelow(uint64_t limit, uint64_t &value) {
    SMLoc at = parser.getCurrentLocation();
    if (parser.parseInteger(value))
      return failure();
    if (value >= limit)
      return parser.emitError(at, "expected a number below ") << limit;
    return success();
  }

  /// The rest of `R4`, `R4:2`, `R?`, `R?:2` or `RZ`, where `name` is the first token.
  ParseResult parseRun(StringRef name, SMLoc at, Run &run) {
    for (auto [index, file] : llvm::enumerate(files)) {
      StringRef number = name;
      run.file = index;
      if (name == file.constant)
        return run.first = UINT8_MAX, success();
      if (!number.consume_front(file.prefix))
        continue;
      if (number.empty() && succeeded(parser.parseOptionalQuestion()))
        run.flags |= Run::unassigned;
      else if (number.getAsInteger(10, run.first))
        break;
      uint64_t count = 1;
      if (succeeded(parser.parseOptionalColon()) && parseBelow(UINT8_MAX + 1, count))
        return failure();
      if (!count)
        break;
      return run.count = count, success();
    }
    return parser.emitError(at, "expected a register, or stall, yield, wr, rd, wait or reuse");
  }

  ParseResult parseControlField(const ControlField &field) {
    if (control == unscheduled)
      control = defaultControl;
    uint64_t value = 0;
    auto parseWait = [&]() -> ParseResult {
      uint64_t scoreboard;
      if (parseBelow(waitField.width, scoreboard))
        return failure();
      return value |= 1 << scoreboard, success();
    };
    if (&field != &holdField &&
        (parser.parseEqual() || (&field == &waitField ? parser.parseCommaSeparatedList(parseWait)
                                                      : parseBelow(field.mask() + 1, value))))
      return failure();
    field.set(control, value);
    return success();
  }

  static const ControlField *controlField(StringRef name) {
    for (auto *field : {&stallField, &holdField, &writeField, &readField, &waitField, &reuseField})
      if (field->name == name)
        return field;
    return nullptr;
  }
};

class InstructionParser {
public:
  InstructionParser(OpAsmParser &parser, OperationState &state)
      : parser(parser), state(state), builder(parser.getBuilder()) {}

  ParseResult parse() {
    if (parseSyntax() || parseSuccessors() || parseSignature() || parseTrailer())
      return failure();
    state.addOperands(passed);
    return parser.parseOptionalAttrDictWithKeyword(state.attributes);
  }

  Parts parts;
  /// The number of operands of each successor.
  SmallVector<int32_t> sizes;

private:
  OpAsmParser &parser;
  OperationState &state;
  Builder &builder;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Value> passed;

  /// The text from the next token on. MLIR's buffers end with a NUL.
  const char *next() { return parser.getCurrentLocation().getPointer(); }

  static bool startsWithWord(const char *text, StringRef word) {
    return !strncmp(text, word.data(), word.size()) && !llvm::isAlnum(text[word.size()]);
  }

  static bool startsLine(const char *token) {
    while (token[-1] == ' ' || token[-1] == '\t')
      token--;
    return token[-1] == '\n';
  }

  bool atEndOfSyntax() {
    const char *token = next();
    return strchr("^:{}", *token) || startsLine(token) || startsWithWord(token, "loc") ||
           startsWithWord(token, "attributes");
  }

  ParseResult skipNumber() {
    double real;
    APInt integer;
    if (next()[strspn(next(), "0123456789")] == '.')
      return parser.parseFloat(real);
    return *parser.parseOptionalInteger(integer);
  }

  ParseResult skipToken() {
    StringRef keyword;
    std::string string;
    StringAttr label;
    switch (*next()) {
    case '(': return parser.parseLParen();
    case ')': return parser.parseRParen();
    case '[': return parser.parseLSquare();
    case ']': return parser.parseRSquare();
    case '<': return parser.parseLess();
    case '>': return parser.parseGreater();
    case ',': return parser.parseComma();
    case '+': return parser.parsePlus();
    case '-': return parser.parseMinus();
    case '|': return parser.parseVerticalBar();
    case '"': return parser.parseString(&string);
    case '@': return parser.parseSymbolName(label);
    }
    if (llvm::isDigit(*next()))
      return skipNumber();
    if (succeeded(parser.parseOptionalKeyword(&keyword)))
      return success();
    return parser.emitError(parser.getCurrentLocation(), "expected an operand");
  }

  /// Takes the values out of the guard and the sources, and has src/syntax.rs read the rest.
  ParseResult parseSyntax() {
    SMLoc at = parser.getCurrentLocation();
    SmallString<64> syntax;
    while (!atEndOfSyntax()) {
      const char *start = next();
      if (start[-1] == ' ' && !syntax.empty())
        syntax += ' ';
      if (*start == '%' ? parser.parseOperand(operands.emplace_back()) : skipToken())
        return failure();
      StringRef token(start, *start == '%' ? 1 : next() - start);
      syntax += token.split('\n').first.split("//").first.rtrim();
    }
    return parts.operands.read(parser.getContext(), syntax, [&] { return parser.emitError(at); });
  }

  ParseResult parseSuccessors() {
    if (*next() != '^' || startsLine(next()))
      return success();
    return parser.parseCommaSeparatedList([&]() -> ParseResult {
      SmallVector<Value> values;
      if (parser.parseSuccessorAndUseList(state.successors.emplace_back(), values))
        return failure();
      passed.append(values);
      sizes.push_back(values.size());
      return success();
    });
  }

  /// Without a signature there are no results, and all operands are predicates, as a guard is.
  ParseResult parseSignature() {
    if (failed(parser.parseOptionalColon())) {
      Type predicate = dialectOf(state.name).registerTypes[predicateFile];
      return parser.resolveOperands(operands, predicate, state.operands);
    }
    SMLoc at = parser.getCurrentLocation();
    FunctionType type;
    if (parser.parseType(type))
      return failure();
    state.addTypes(type.getResults());
    return parser.resolveOperands(operands, type.getInputs(), at, state.operands);
  }

  ParseResult parseTrailer() {
    TrailerParser trailer(parser);
    if (succeeded(parser.parseOptionalLBrace()) &&
        trailer.parseUntil(&AsmParser::parseOptionalRBrace))
      return failure();
    if (!trailer.runs.empty())
      parts.defs = builder.getAttr<DefsAttr>(ArrayRef(trailer.runs));
    if (trailer.control != unscheduled)
      parts.control = builder.getAttr<ControlAttr>(trailer.control);
    if (!trailer.unprinted.empty())
      parts.unprinted = builder.getDenseI64ArrayAttr(trailer.unprinted);
    return success();
  }
};

StringRef rowOf(StringRef name) { return name.take_front(name.find('.', strlen("sass."))); }

/// `sass.ISETP_0x20c.LT.AND` lexes as one name. This splits it into the row's op and its `mods`.
ParseResult parseDotted(OpAsmParser &parser, OperationState &state) {
  StringRef dotted = state.name.getStringRef(), row = rowOf(dotted);
  auto mods = llvm::to_vector_of<StringRef>(llvm::split(dotted.substr(row.size() + 1), '.'));
  state.name = OperationName(row, parser.getContext());
  state.addAttribute("mods", parser.getBuilder().getStrArrayAttr(mods));
  return state.name.getParseAssemblyFn()(parser, state);
}

} // namespace

std::optional<Dialect::ParseOpHook> SassDialect::getParseOperationHook(StringRef name) const {
  StringRef row = rowOf(name);
  if (row == FuncOp::getOperationName() || !RegisteredOperationName::lookup(row, getContext()))
    return std::nullopt;
  return ParseOpHook(parseDotted);
}

ParseResult InstOp::parse(OpAsmParser &parser, OperationState &state) {
  InstructionParser instruction(parser, state);
  if (instruction.parse())
    return failure();
  instruction.parts.store(state.getOrAddProperties<Properties>());
  return success();
}

ParseResult TermOp::parse(OpAsmParser &parser, OperationState &state) {
  InstructionParser instruction(parser, state);
  if (instruction.parse())
    return failure();
  Properties &properties = state.getOrAddProperties<Properties>();
  instruction.parts.store(properties);
  if (!instruction.sizes.empty())
    properties.sizes = parser.getBuilder().getDenseI32ArrayAttr(instruction.sizes);
  return success();
}

Attribute DefsAttr::parse(AsmParser &parser, Type) {
  TrailerParser trailer(parser);
  if (parser.parseLess() || trailer.parseUntil(&AsmParser::parseOptionalGreater))
    return {};
  if (trailer.control != unscheduled || !trailer.unprinted.empty())
    return parser.emitError(parser.getNameLoc(), "expected registers alone"), Attribute();
  return get(parser.getContext(), trailer.runs);
}

Attribute ControlAttr::parse(AsmParser &parser, Type) {
  TrailerParser trailer(parser);
  if (parser.parseLess() || trailer.parseUntil(&AsmParser::parseOptionalGreater))
    return {};
  if (trailer.control == unscheduled || !trailer.runs.empty() || !trailer.unprinted.empty())
    return parser.emitError(parser.getNameLoc(), "expected a control alone"), Attribute();
  return get(parser.getContext(), trailer.control);
}

ParseResult parseSymbolName(OpAsmParser &parser, StringAttr &name) {
  return parser.parseSymbolName(name);
}

/// Comes before the body, so that a newer file is refused for its version, and not for syntax that
/// this build lacks.
ParseResult parseVersion(OpAsmParser &parser, int32_t &version) {
  SMLoc at = parser.getCurrentLocation();
  version = 1;
  if (succeeded(parser.parseOptionalKeyword("version")) && parser.parseInteger(version))
    return failure();
  if (version > formatVersion)
    return parser.emitError(at, "this is version ")
           << version << " of the sass dialect, and this release reads up to " << formatVersion
           << "; use a newer sass2mlir";
  return success();
}

} // namespace sass
