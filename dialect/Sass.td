// The sass dialect. docs/dialect.md describes its text.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def SassDialect : Dialect {
  let name = "sass";
  let summary = "NVIDIA GPU machine code in SSA form";
  let cppNamespace = "::sass";
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    /// The op with this whole name, registered now unless it already is.
    mlir::OperationName addRow(llvm::StringRef name, bool isTerminator);
    std::optional<ParseOpHook> getParseOperationHook(llvm::StringRef name) const override;

    /// The type of each register file, in the order of `sass::files`.
    std::array<mlir::Type, 4> registerTypes;
    mlir::DictionaryAttr noAttributes;

    /// The text of these operands, with a `%` for each value. Many ops share one, so it is kept.
    llvm::StringRef syntaxOf(const Operands &operands);
    std::mutex syntaxesMutex;
    llvm::DenseMap<std::tuple<mlir::Attribute, mlir::Attribute, mlir::Attribute, mlir::Attribute>,
                   mlir::StringAttr> syntaxes;
    /// Spares `sassCreate` the cost of interning a control for each op. The key is wide because
    /// LLVM hashes a narrow one by its low bits, in which controls hardly differ.
    llvm::DenseMap<uint64_t, mlir::Attribute> controls;
  }];
}

class RegisterType<string name, string word, string what> : TypeDef<SassDialect, name> {
  let mnemonic = word;
  let summary = what;
}
def Reg : RegisterType<"Reg", "reg", "32 bits for each thread">;
def Pred : RegisterType<"Pred", "pred", "one bit for each thread">;
def UniformReg : RegisterType<"UniformReg", "ureg", "32 bits for each warp">;
def UniformPred : RegisterType<"UniformPred", "upred", "one bit for each warp">;
def Register : AnyTypeOf<[Reg, Pred, UniformReg, UniformPred], "a register type">;

class SassAttr<string name, string word, string what> : AttrDef<SassDialect, name> {
  let mnemonic = word;
  let summary = what;
}
def ValuesAttr : SassAttr<"Values", "value", "the op's next operand, or as many as it counts"> {
  let parameters = (ins DefaultValuedParameter<"unsigned", "1">:$count);
  let assemblyFormat = "(`<` $count^ `>`)?";
}
def TermAttr : SassAttr<"Term", "term", "a value with the marks that NVIDIA writes around it"> {
  let parameters = (ins "mlir::StringAttr":$prefix, "mlir::Attribute":$value,
                        "mlir::StringAttr":$suffix);
  let assemblyFormat = "`<` $prefix `,` $value `,` $suffix `>`";
}
def DefsAttr : SassAttr<"Defs", "defs", "the registers of the results"> {
  let parameters = (ins ArrayRefParameter<"int32_t", "packed `sass::Run`s">:$runs);
  let hasCustomAssemblyFormat = 1;
}
def ControlAttr : SassAttr<"Control", "control", "how the hardware schedules the instruction"> {
  let parameters = (ins AttrParameter<"int32_t", "bits 105 to 125 of the word">:$bits);
  let hasCustomAssemblyFormat = 1;
}

def FuncOp : Op<SassDialect, "func", [IsolatedFromAbove]> {
  let summary = "One .text section: a function and the subroutines that share it";
  let description = [{
    Blocks stand in the order of the code. `reference` holds the bytes that the function was
    lifted from, in hexadecimal, for comparison only. Where several sections have the function's
    name, `namesake` tells which of them it is, from zero.
  }];
  let arguments = (ins StrAttr:$sym_name, DefaultValuedProp<I32Prop, "1">:$version, StrAttr:$sm,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$namesake,
                       OptionalAttr<StrAttr>:$reference);
  let regions = (region MinSizedRegion<1>:$body);
  let assemblyFormat = [{
    custom<SymbolName>($sym_name) custom<Version>($version) `for` $sm $body attr-dict
  }];
  let hasVerifier = 1;
}

// A model is never registered itself. Each table row borrows one, under its own name and TypeID.
class Model<string name, list<Trait> traits = []>
    : Op<SassDialect, name, traits # [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let description = [{
    `mods` are the words after the mnemonic. `guard` is a term, and each of `sources` is a term or
    an array of the terms of an address. A term is a number, a name, a label, a `#sass.value`, or a
    `#sass.term` around one of those. The op's operands are those of the guard, of the sources, of
    `implicit`, which no source names, and of `kept`, which the results keep under a false guard.
    `control` is absent until the op is scheduled. `unprinted` pairs the first bit of a field that
    the text does not show with its value.
  }];
  dag instruction = (ins Variadic<Register>:$ins, OptionalAttr<StrArrayAttr>:$mods,
                         OptionalAttr<AnyAttr>:$guard, OptionalAttr<ArrayAttr>:$sources,
                         OptionalAttr<ValuesAttr>:$implicit, OptionalAttr<ValuesAttr>:$kept,
                         OptionalAttr<DefsAttr>:$defs, OptionalAttr<ControlAttr>:$control,
                         OptionalAttr<DenseI64ArrayAttr>:$unprinted);
  let results = (outs Variadic<Register>:$outs);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins), [{}]>];
  let extraClassDeclaration = [{
    static bool classof(mlir::Operation *op) {
      return llvm::isa_and_nonnull<SassDialect>(op->getDialect()) && !op->getNumRegions() &&
             op->hasTrait<mlir::OpTrait::IsTerminator>() == hasTrait<mlir::OpTrait::IsTerminator>();
    }
  }];
}

def InstOp : Model<"inst"> {
  let summary = "An instruction after which the next one runs";
  let arguments = instruction;
}

// BranchOpInterface is verified before the op is, so a trait ahead of it checks `sizes`.
def TermOp : Model<"term", [Terminator,
    PredOpTrait<"`sizes` counts the operands of each successor", CPred<"sass::sizesFit(&$_op)">>,
    DeclareOpInterfaceMethods<BranchOpInterface>]> {
  let summary = "An instruction that ends a block; its last operands go to its successors";
  let arguments = !con(instruction, (ins OptionalAttr<DenseI32ArrayAttr>:$sizes));
  let successors = (successor VariadicSuccessor<AnySuccessor>:$dests);
}
